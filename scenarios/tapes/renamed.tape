# Rank 0 writes each checkpoint under another name, and publishes it by rename.
ranks 3
rank 0:
  repeat 2:
    all_reduce f32[256,256] site=train.py:45
    sync
    step
    write out/latest.tmp 1MiB site=train.py:54
    rename out/latest.tmp out/latest.pt site=train.py:55
rank 1-2:
  repeat 2:
    all_reduce f32[256,256] site=train.py:45
    sync
    step
rank 0-2:
  barrier site=train.py:60
