name: demo-oom-fixed
about: The mended trainer joins the all-reduce even when it has no batch.
run: ranktape-demo-trainer "$RANKTAPE_SCRATCH" --fixed
gpus: 4
faults:
  - oom rank=1 step=3 min=4MiB
timeout: 2m
expect:
  outcome: ok
