#!/usr/bin/env bash
# Trains until the run has finished, in as many jobs as it takes:    sbatch train.sbatch CONFIG [table.key=value ...]
#SBATCH --job-name=megatrain
#SBATCH --time=04:00:00
#SBATCH --exclusive
#SBATCH --nodes=1
# One task a GPU. Remove a # below to ask for GPUs; --gpus-per-task would hide them from each other.
#SBATCH --ntasks-per-node=1
##SBATCH --gpus-per-node=8
# The warning must leave time for a step and a save.
#SBATCH --signal=B:USR1@600
#SBATCH --requeue
#SBATCH --open-mode=append

# Load the site's modules here. Relative paths start where the job was submitted.
megatrain=${MEGATRAIN:-build/megatrain}
scripts=${MEGATRAIN_SCRIPTS:-scripts}
launcher=(srun --mpi=pmix --kill-on-bad-exit=1 ${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"})
# Where `srun --mpi=list` has no pmix:    launcher=(mpirun --quiet --bind-to none)

# shellcheck source=scripts/lib/slurm.sh
source "$scripts/lib/slurm.sh" || exit 2
train "$megatrain" "${launcher[@]}" -- "$@"
