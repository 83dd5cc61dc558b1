name: tape-mismatch
about: One rank reduces a tensor of another size.
tape: mismatch.tape
timeout: 2m
expect:
  outcome: hang
  cause: mismatch
  culprits: [2]
  site: train.py:45
