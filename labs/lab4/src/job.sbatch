#!/bin/bash
### BEGIN SOLUTION: ask Slurm for the nodes, GPUs, tasks, CPUs and time
#SBATCH --nodes=2
#SBATCH --gpus-per-node=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --time=10
### END SOLUTION
set -euo pipefail
export PYTHONPATH=..  # where this course keeps labkit

### BEGIN SOLUTION: start one torchrun on each node, to run "-m src.where"
mapfile -t hosts < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
port=$((20000 + SLURM_JOB_ID % 10000))

srun --kill-on-bad-exit --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    torchrun --nnodes="$SLURM_JOB_NUM_NODES" --nproc-per-node="$SLURM_GPUS_ON_NODE" \
    --rdzv-backend=c10d --rdzv-endpoint="${hosts[0]}:$port" \
    -m src.where
### END SOLUTION
