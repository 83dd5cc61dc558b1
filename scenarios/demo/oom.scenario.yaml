name: demo-oom
about: Rank 1 runs out of memory and skips a batch alone, so the job hangs at its end.
run: ranktape-demo-trainer "$RANKTAPE_SCRATCH"
gpus: 4
faults:
  - oom rank=1 step=3 min=4MiB
timeout: 2m
expect:
  outcome: hang
  cause: oom
  culprits: [1]
  step: 3
