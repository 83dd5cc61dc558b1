# Rank 2 built a wider layer than its peers.
ranks 3
rank 0-2:
  broadcast i64[4] root=0 site=train.py:20
  sync
rank 0-1:
  all_reduce f32[256,256] site=train.py:45
  sync
rank 2:
  all_reduce f32[256,512] site=train.py:45
  sync
