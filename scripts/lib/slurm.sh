# shellcheck shell=bash
# Slurm's side of job.sh. A requeued job keeps its id, its options and its arguments.

# shellcheck source=scripts/lib/job.sh
source "${BASH_SOURCE[0]%/*}/job.sh"

chain=${SLURM_JOB_ID:?this script is for sbatch}

# ask_slurm FIELD. The id of one job of an array can also stand for the whole array.
ask_slurm() {
  SLURM_TIME_FORMAT=%s squeue --noheader --states=all --jobs="$SLURM_JOB_ID" --format="%A $1" |
    sed -n "s/^$SLURM_JOB_ID //p"
}

# The program stops ahead of this by itself. Slurm before 23.02 does not set it, and a job without a limit has none.
end_time=$(ask_slurm %e)
export SLURM_JOB_END_TIME=${end_time:-${SLURM_JOB_END_TIME:-}} # a busy controller may not answer

# scontrol would revive a cancelled job, whose ranks may end before this shell is signalled. The time limit sends the
# same SIGTERM as scancel. Slurm itself requeues a job that it preempts.
was_cancelled() {
  [[ $SLURM_JOB_END_TIME =~ ^[0-9]+$ ]] && (($(date +%s) >= SLURM_JOB_END_TIME)) && return 1
  ((interruptions > 0)) || [[ $(ask_slurm %T) =~ ^(COMPLETING|CANCELLED)$ ]]
}

requeue() { scontrol requeue "${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}"; }
