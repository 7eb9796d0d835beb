#!/usr/bin/env bash
#SBATCH --job-name=afcjax
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --time=24:00:00
#SBATCH --requeue

# One task for each GPU. Without GPUs, ask for one task a node with all its cores, as by --exclusive.
# The folders must be on a file system that every node sees. If the job is killed or runs out of time, submit it again.
set -euo pipefail

srun afcjax collect airfoil --tasks 4096 --episodes 100 --vary alpha 10 24 --memory 32 --distributed --out histories
srun afcjax distill histories --updates 50000 --batch 64 --memory 32 --distributed --out operator
srun afcjax evaluate operator --tasks 32 --distributed --out proof
