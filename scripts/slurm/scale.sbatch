#!/usr/bin/env bash
# Runs a scaling study in one job:    sbatch --nodes=16 scale.sbatch CONFIG [table.key=value ...] [OPTIONS]
#SBATCH --job-name=megatrain-scale
#SBATCH --time=01:00:00
#SBATCH --exclusive
#SBATCH --nodes=1
# One task a GPU. Remove a # below to ask for GPUs; --gpus-per-task would hide them from each other.
#SBATCH --ntasks-per-node=1
##SBATCH --gpus-per-node=8

# Load the site's modules here. Relative paths start where the job was submitted.
megatrain=${MEGATRAIN:-build/megatrain}
launcher=(srun --mpi=pmix --kill-on-bad-exit=1 ${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"})
# Where `srun --mpi=list` has no pmix:    launcher=(mpirun --quiet --bind-to none)

exec "${launcher[@]}" "$megatrain" scale "$@"
