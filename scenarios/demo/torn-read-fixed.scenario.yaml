name: demo-torn-read-fixed
about: The mended trainer publishes its checkpoint by rename.
run: ranktape-demo-trainer "$RANKTAPE_SCRATCH" --fixed
gpus: 4
faults:
  - read-during-write path='*/*.ckpt' nth=1 reader='cat "$RANKTAPE_SCRATCH/latest.ckpt"'
timeout: 2m
expect:
  outcome: ok
