name: demo-torn-read
about: The checkpoint is read while rank 0 overwrites it.
run: ranktape-demo-trainer "$RANKTAPE_SCRATCH"
gpus: 4
faults:
  - read-during-write path='*/*.ckpt' nth=1 reader='cat "$RANKTAPE_SCRATCH/latest.ckpt"'
timeout: 2m
expect:
  outcome: corruption
  cause: torn-read
  culprits: [0]
