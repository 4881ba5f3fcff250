# The made-up job that `make demo` plans. Its save and load times come from --calibration.
version: 1
name: 1.3B on 512 GPUs
job: {gpus: 512, step_time: 2s, length: 14d, parameters: 1.3B, gpu_hour_price: 2.50}
failures:
  - profile: llama3
tiers:
  - {survives: cluster, total_write_bandwidth: 5GB/s, interval: 4h, current_mode: torch-save}
recovery: {detect: 1m, restart: 5m}
