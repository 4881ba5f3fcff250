#!/bin/bash
#SBATCH --job-name=70b
#SBATCH --nodes=256
#SBATCH --gpus-per-node=8
#SBATCH --ntasks-per-node=1
#SBATCH --time=2-00:00:00
#SBATCH --requeue
#SBATCH --open-mode=append

CHECKPOINTS=/lustre/checkpoints/70b

srun torchrun --nnodes "$SLURM_NNODES" --nproc-per-node 8 \
    --rdzv-backend c10d --rdzv-endpoint "$(hostname):29500" \
    pretrain_gpt.py \
    --num-layers 80 \
    --hidden-size 8192 \
    --num-attention-heads 64 \
    --tensor-model-parallel-size 8 \
    --pipeline-model-parallel-size 4 \
    --train-iters 648000 \
    --save "$CHECKPOINTS" \
    --load "$CHECKPOINTS" \
    --save-interval 2000 \
    --log-interval 10 \
    --bf16
