#!/usr/bin/env bash
#SBATCH --job-name=afcjax
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --gpus-per-node=4
#SBATCH --time=24:00:00
#SBATCH --requeue

# One task a node, which takes all of the node's GPUs. Without --gpus-per-node it takes the node's cores.
# The folders must be on a file system that every node sees. If the job is killed or runs out of time, submit it again.
set -euo pipefail

srun afcjax collect airfoil --tasks 4096 --episodes 100 --vary alpha 10 24 --memory 32 --distributed --out histories
srun afcjax distill histories --updates 50000 --batch 64 --memory 32 --distributed --out operator
srun afcjax evaluate operator --tasks 32 --distributed --out proof
