# shellcheck shell=bash
# LSF's side of job.sh. The next job is a new one, made from this job's own script and environment.

# shellcheck source=scripts/lib/job.sh
source "${BASH_SOURCE[0]%/*}/job.sh"

chain=${MEGATRAIN_CHAIN:-${LSB_JOBID:?this script is for bsub}}

# bkill begins with SIGINT. The run limit begins with SIGUSR2, which counts as a warning.
was_cancelled() { ((interruptions > 0)); }

requeue() { MEGATRAIN_CHAIN=$chain bsub -w "ended($LSB_JOBID)" <"$0"; }
