name: tape-oom-crash
about: Rank 1 dies of an OOM. The cause is the allocation, not the death.
tape: in-place.tape
faults:
  - oom rank=1 step=3 min=4MiB
timeout: 2m
expect:
  cause: oom
  culprits: [1]
  site: train.py:41
