#!/bin/bash
#SBATCH --job-name=goodput-calibrate
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=00:40:00

# Measures four nodes' share of a 70B job on 2,048 GPUs, on a local disk and on shared storage:
#
#   sbatch examples/calibrate.sbatch /raid/scratch /lustre/me/tmp
#
# One task on each node starts a rank for each GPU. The first node writes calibration.json.
# If the nodes' names do not lead to the fast network, export GLOO_SOCKET_IFNAME and
# NCCL_SOCKET_IFNAME as your training job does.
set -euo pipefail

srun --kill-on-bad-exit goodput calibrate \
    --path "local=${1:?Give a folder on the local disks}" \
    --path "shared=${2:?Give a folder on shared storage}" \
    --parameters 70B --gpus 2048 \
    --budget 35m \
    -o calibration.json
