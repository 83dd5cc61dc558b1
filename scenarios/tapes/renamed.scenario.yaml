name: tape-renamed
about: The control for torn-read. A checkpoint that is published by rename survives that fault.
tape: renamed.tape
faults:
  - read-during-write path='*/latest.*' nth=1
timeout: 2m
expect:
  outcome: ok
  hazards: []
