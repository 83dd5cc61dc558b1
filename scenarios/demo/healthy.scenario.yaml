name: demo-healthy
about: With no fault, neither of the trainer's bugs shows.
run: ranktape-demo-trainer "$RANKTAPE_SCRATCH"
gpus: 4
timeout: 2m
expect:
  outcome: ok
  ranks: 4
  progress:
    - {ranks: 0-3, calls: 13, steps: 12}
