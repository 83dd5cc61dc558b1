# The bundle's checks, and the parts that they make up. `run` sets the variables that they read.
# shellcheck shell=bash disable=SC2154

healthy='outcome:ok calls:13,steps:12'

# conformance ENGINE NAME SECONDS ARGUMENT...: an `attempt` at the cases, which ends by itself.
conformance() {
  local command=(ranktape-conformance --watch 1500 --patience 10) sim=$bundle/lib/ranktape/sim
  [[ $1 == gpu ]] || command=(env "RANKTAPE_SIM_DIR=$shared" "RANKTAPE_SIM_GPUS=$gpus"
    "LD_PRELOAD=$sim/libranktape_sim.so" "LD_LIBRARY_PATH=$sim:$libraries"
    env -u CUDA_VISIBLE_DEVICES ranktape-conformance --jobs 8)
  local seconds
  seconds=$(time_for "$3")
  attempt "$2" "$3" "${command[@]}" --deadline $((seconds > 4 ? seconds - 3 : 1)) "${@:4}"
}

# Finds the transports on which two ranks work here. Ranks that share a GPU get P2P and shared memory
# only from NCCL 2.30. The first that works connects the ranks of the other checks.
check_control() {
  local transport
  ranks=1 transports=()
  for transport in nvlink shm sockets; do
    NCCL_DEBUG=INFO conformance "$engine" "control-$transport" 40 --verbose --patience 8 \
      --transport "$transport" 'Control.*' || return
    if ((status == 0)); then
      pass "control-$transport"
      transports+=("$transport")
    elif ((status == 3)); then
      out_of_time "control-$transport"
    elif [[ $transport != sockets && $gpus == 1 ]]; then
      skip "control-$transport" "this NCCL does not connect two ranks on one GPU that way"
    else
      fail "control-$transport" "two ranks do not work over it"
    fi
  done
  ((${#transports[@]} > 0)) || return
  ranks=$((gpus < 2 ? 2 : gpus < 4 ? gpus : 4))
  export TRANSPORT=${transports[0]}
  ((gpus > 1)) || report "     the ranks share one GPU"
}

# check_conformance ENGINE TRANSPORT SECONDS ARGUMENT...
check_conformance() {
  local name=conformance-$1-$2 results=$scratch/results.tsv
  : >"$results"
  conformance "$1" "$name" "$3" --transport "$2" --results "$results" "${@:4}" || return
  cat "$results" >>"$details/$1.tsv"
  if ((status == 0)); then
    pass "$name"
  elif ((status == 3)); then
    out_of_time "$name"
  else
    report "FAIL $name (exit code $status, after $took)"
    failures=$((failures + 1))
  fi
  awk -F '\t' '$2 ~ /DIFFERS|skipped/ { print "     " $2, $1 ": " $4 }' "$results" | tee -a "$out/summary.txt"
  report "     $(tail -n 1 "$scratch/$name.out")"
}

# record NAME SECONDS COMMAND...
record() {
  check "record-$1" "$2" ranktape record -o "$details/$1" "${simulate[@]}" --on-hang end -- "${@:3}"
}

# replay NAME TAPE "FIELD..." ARGUMENT...
replay() {
  local sharing=()
  ((gpus >= ranks)) || sharing=(--gpus "$gpus")
  check_verdict "replay-$1" 60 "$3" replay "$details/$2" --on "$engine" "${sharing[@]}" \
    -o "$details/replay-$1" "${@:4}"
}

check_trainer() {
  record trainer 60 ranktape-demo-trainer "$scratch/checkpoints" --ranks "$ranks" --gpus "$gpus" &&
    check_verdict explain-trainer 20 "$healthy" explain "$details/trainer" &&
    replay healthy trainer "$healthy same:true"
}

check_faults() {
  local last=$((ranks - 1))
  if ((ranks > 1)); then
    replay oom-skip trainer 'outcome:hang cause:oom culprits:\[1]' \
      --fault 'oom rank=1 step=3 min=4MiB then=skip-step'
  else
    replay oom trainer 'cause:oom culprits:\[0]' --fault 'oom rank=0 step=3 min=4MiB'
  fi
  replay kill trainer "cause:rank-death culprits:\[$last]" --fault "kill rank=$last call=5"
  replay torn-read trainer 'cause:torn-read culprits:\[0]' \
    --fault "read-during-write path='*/latest.*' nth=1"
  replay paced trainer "$healthy same:true" --pace recorded
}

# A miss on the simulator is only reported: it may be the load on a machine that runs CI.
check_benchmark() {
  attempt bench-worker 60 ranktape-bench-worker --on "$engine" --quick || return
  if ((status == 0)); then
    pass bench-worker
  elif ((status == 1)) && [[ $engine == sim ]]; then
    report "MISS bench-worker ($took)"
  else
    fail bench-worker "exit code $status"
  fi
  sed 's/^/     /' "$scratch/bench-worker.out" | tee -a "$out/summary.txt"
}

has_module() {
  timeout 20 python3 -c "import importlib.util as u; exit(not u.find_spec('$1'))" 2>/dev/null
}

# check_framework MODULE: each rank's calls must be on the tape, and seen to complete.
check_framework() {
  local count=$((ranks < 2 ? ranks : 2))
  if ! has_module "$1"; then
    skip "$1" "python3 does not have it"
  elif [[ $engine == sim && $1 != torch ]]; then
    skip "$1" "the simulator cannot run its kernels"
  elif [[ $1 == jax && $count == 1 ]]; then
    skip jax "it makes no NCCL call with one rank"
  else
    record "$1" 90 "$bundle/jobs/launch" "$count" "$gpus" python3 "$bundle/jobs/$1_job.py" &&
      check_verdict "explain-$1" 20 \
        "outcome:ok completed:\[\{ranks:\[$(seq -s , 0 $((count - 1)))],calls:[1-9][0-9]*" \
        explain "$details/$1"
    return
  fi
  return 1
}

# check_scenarios FOLDER ARGUMENT...
check_scenarios() {
  check "$1" 90 ranktape test "$bundle/scenarios/$1" --on "$engine" --junit "$details/$1.xml" \
    --keep "$details" "${@:2}"
}

# check_event EVENT "FIELD..." OPTION...: records two ranks of jobs/events.py, and checks the verdict.
check_event() {
  local name=$1${3:+-with${3#-}}
  attempt "record-$name" 90 ranktape record -o "$details/$name" "${simulate[@]}" --on-hang end \
    "${@:3}" -- "$bundle/jobs/launch" 2 "$gpus" python3 "$bundle/jobs/events.py" "$1" &&
    check_verdict "$name" 20 "$2" explain "$details/$name"
}

# check_measure NAME SECONDS COMMAND...: it must succeed, and what it prints goes into the results.
check_measure() {
  check "$@" || return
  sed 's/^/     /' "$scratch/$1.out" | tee -a "$out/summary.txt"
  { cat "$scratch/$1.out" && echo; } >>"$out/measures.md"
}

# Recording and replaying, with and without faults.
part_core() {
  local replays=0 pytorch=0
  check_trainer || replays=1
  if ((replays == 0)); then check_faults; else skip faults "there is no healthy replay"; fi
  check_framework torch || pytorch=1
  if ((ranks > 1)); then
    check_scenarios two-ranks -k "gpus=$((gpus < 2 ? 1 : 2))"
  else
    skip two-ranks "no control case passed"
  fi
  ((pytorch != 0 || replays != 0)) || replay torch torch outcome:ok
  check_scenarios one-rank
}

# The blocking rules, on each transport. Those of CUDA alone are checked on the first.
part_rules() {
  local transport cases=('*')
  for transport in "${transports[@]:-sockets}"; do
    [[ $engine == sim ]] || check_conformance gpu "$transport" 200 --jobs 5 "${cases[@]}"
    check_conformance sim "$transport" 120 "${cases[@]}"
    cases=({Sends,Limits,Mismatch,FirstUse,Death,Teardown,Order}'.*')
  done
}

# Failures that only a device has.
part_device() {
  if ((ranks < 2)) || ! has_module torch; then
    skip device "it needs PyTorch and two ranks"
    return
  fi
  local stall=(--stall-after 15s --on-stall end)
  check_event run-ahead 'outcome:hang cause:missing-call culprits:\[1]'
  check_event endless-kernel 'cause:stall culprits:\[1] confidence:high' --device-events "${stall[@]}"
  if [[ $engine == sim ]]; then
    # Its kernels raise in PyTorch at once, so no CUDA call returns the error.
    check_event bad-index 'outcome:crash culprits:\[1]'
  else
    check_event bad-index 'cause:device-error culprits:\[1]'
  fi
  check_event oom 'cause:oom culprits:\[1]'
  check_event slow-kernel 'outcome:ok' --device-events
}

# What recording costs, and the other frameworks.
part_cost() {
  local small=()
  [[ $engine == gpu ]] || small=(--small)
  check_benchmark
  if has_module torch && has_module transformers; then
    check_measure cost 200 "$bundle/jobs/launch" 1 "$gpus" python3 "$bundle/jobs/cost.py" \
      "${small[@]}" -- ranktape record "${simulate[@]}"
    if [[ $engine == sim ]]; then
      skip gpt "the simulator cannot run compiled kernels"
    else
      record gpt 200 "$bundle/jobs/launch" $((ranks < 2 ? 1 : 2)) "$gpus" python3 "$bundle/jobs/gpt.py" &&
        check_verdict explain-gpt 20 outcome:ok explain "$details/gpt"
    fi
  else
    skip cost "it needs PyTorch and Transformers"
  fi
  check_framework cupy
  check_framework jax
}
