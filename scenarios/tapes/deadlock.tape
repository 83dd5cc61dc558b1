# Each group's calls agree, but rank 2 uses the two groups in the other order.
ranks 3
group metrics 0-2
rank 0-1:
  all_reduce f32[256,256] site=train.py:45
  sync
  all_reduce f32[4] group=metrics site=train.py:50
  sync
rank 2:
  all_reduce f32[4] group=metrics site=train.py:38
  sync
  all_reduce f32[256,256] site=train.py:45
  sync
