# A made-up fine-tune on one spot node, which gets two minutes' warning before it is taken away.
version: 1
name: 8B fine-tune on 8 spot GPUs
job:
  gpus: 8
  step_time: 3s
  steps: 40000
  parameters: 8B
  gpu_hour_price: 1.00
failures:
  - {name: preemption, mtbf: 5h, notice: 2m, detect: 0s, restart: 12m}
  - {name: crash, mtbf: 3d, scope: process}
tiers:
  - {name: volume, stall: 80s, load: 90s}
recovery:
  detect: 2m
  restart: 3m
