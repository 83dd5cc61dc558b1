name: tape-deadlock
about: One rank uses two groups in the other order.
tape: deadlock.tape
timeout: 2m
expect:
  outcome: hang
  cause: deadlock
  culprits: [2]
