name: demo-kill
about: Rank 2 is killed, and the launcher ends the others. Only rank 2 is to blame.
run: ranktape-demo-trainer "$RANKTAPE_SCRATCH"
gpus: 4
faults:
  - kill rank=2 call=5
timeout: 2m
expect:
  outcome: crash
  cause: rank-death
  culprits: [2]
