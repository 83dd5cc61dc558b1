name: tape-kill
about: Rank 2 is killed, and its peers wait for it.
tape: in-place.tape
faults:
  - kill rank=2 call=5
timeout: 2m
expect:
  cause: rank-death
  culprits: [2]
