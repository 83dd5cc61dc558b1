name: tape-torn-read
about: The checkpoint is read while rank 0 overwrites it.
tape: in-place.tape
faults:
  - read-during-write path='*/latest.*' nth=1
timeout: 2m
expect:
  outcome: corruption
  cause: torn-read
  culprits: [0]
  site: train.py:54
