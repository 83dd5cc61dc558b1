# shellcheck shell=bash

# Prints how many GPUs a job may use here.
count_gpus() {
  local count visible
  count=$(timeout 60 nvidia-smi -L 2>/dev/null | grep -c '^GPU ' || true)
  if [[ -v CUDA_VISIBLE_DEVICES ]]; then
    # CUDA reads the list up to its first invalid entry, as in the customary -1.
    visible=$(tr ',' '\n' <<<"$CUDA_VISIBLE_DEVICES" | sed -E '/^ *([0-9]|GPU-|MIG-)/!Q' | wc -l)
    count=$((visible < count ? visible : count))
  fi
  echo "$count"
}
