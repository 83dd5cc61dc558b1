name: tape-oom-skip
about: Rank 1 catches an OOM and skips the step alone.
tape: in-place.tape
faults:
  - oom rank=1 step=3 min=4MiB then=skip-step
timeout: 2m
expect:
  outcome: hang
  cause: oom
  culprits: [1]
  site: train.py:41
  step: 3
