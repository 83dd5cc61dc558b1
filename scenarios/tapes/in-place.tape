# Three ranks train for two rounds of four steps. After each, rank 0 overwrites the checkpoint.
ranks 3
rank 0:
  repeat 2:
    repeat 4:
      alloc activations 8MiB site=train.py:41
      all_reduce f32[256,256] site=train.py:45
      free activations
      sync
      step
    write out/latest.pt 1MiB site=train.py:54
rank 1-2:
  repeat 8:
    alloc activations 8MiB site=train.py:41
    all_reduce f32[256,256] site=train.py:45
    free activations
    sync
    step
rank 0-2:
  barrier site=train.py:60
