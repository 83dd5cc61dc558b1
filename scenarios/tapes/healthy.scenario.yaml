name: tape-healthy
about: With no fault, every rank finishes.
tape: in-place.tape
timeout: 2m
expect:
  outcome: ok
  cause: none
  culprits: []
  site: null
