name: b-sticky-error
about: An illegal memory access is taken for an OOM, and no later batch can work.
tags: [incident, pytorch]
requires: {modules: [torch]}
run: python3 ../launch.py --max-restarts 1 1 shapes.py
gpus: 1
faults:
  - cuda-error step=2 error=illegal-address
timeout: 3m
attempt: 0
expect:
  outcome: crash
  cause: device-error
  culprits: [0]
  step: 2
prints:
  - out of memory, skipping batch 7
says:
  - illegal memory access
