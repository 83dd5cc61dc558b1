name: a-empty-batch
about: Rank 1 skips an empty batch alone, and is one all-reduce short at the end of the epoch.
tags: [incident, pytorch]
requires: {modules: [torch]}
run: python3 ../launch.py 3 pose.py "$RANKTAPE_SCRATCH" --empty-batch-on 1
gpus: 3
on-hang: report
timeout: 3m
expect:
  outcome: hang
  cause: missing-call
  culprits: [1]
prints:
  - trained epoch 0
  - NCCL communicator was aborted
