# A made-up cluster of 100,000 GPUs, with its costs derived from bandwidths.
version: 1
name: 100,000 GPUs
job:
  gpus: 100000
  step_time: 6s
  length: 30d
  parameters: 1T
  replica_gpus: 2000
  gpu_hour_price: 2.00
failures:
  - {name: node, per_1000_node_days: 2.34}
  - {name: hang, mtbf: 8h, scope: process, detect: 10m}
  - {name: site outage, mtbf: 14d, scope: cluster}
tiers:
  - {name: peer, survives: node, stall: 1s, persist: 10s, slowdown: 3%, load: 20s}
  - {name: object-store, total_write_bandwidth: 500GB/s, slowdown: 5%, max_space: 100TB}
recovery:
  detect: 1m
  restart: 6m
  spares: 40
  repair: 20h
provenance:
  failures.node: "published: RSC-2 in arXiv 2410.21680, as quoted by others"
