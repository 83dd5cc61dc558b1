# How the bundle runs a check and reports it. `run` sets the variables that it reads.
# shellcheck shell=bash disable=SC2154

failures=0
unfinished=0
# A ranktape that is told to stop ends its job first, and gets so long for that.
grace=10
# With less left than this, a check would only time out.
shortest=5

report() { printf '%s\n' "$*" | tee -a "$out/summary.txt"; }
skip() { report "SKIP $1: $2"; }

# out_of_time NAME: returns 1.
out_of_time() {
  skip "$1" "time ran out"
  unfinished=$((unfinished + 1))
  return 1
}

# time_for SECONDS: prints that, or what the part's budget has left if that is less.
time_for() {
  local seconds=$1 left=$((deadline - grace - SECONDS))
  # The simulator's GPUs are processors that other work may be using.
  [[ $engine == gpu ]] || seconds=$((3 * seconds))
  echo $((seconds < left ? seconds : left))
}

# attempt NAME SECONDS COMMAND...: sets $status and $took, or fails if there is no time for it.
# NAME.log gets the command's standard error and then its output, and NAME.out its output alone.
attempt() {
  local name=$1 seconds start=$SECONDS
  seconds=$(time_for "$2")
  shift 2
  ((seconds >= shortest)) || out_of_time "$name" || return
  status=0
  timeout --foreground --kill-after="$grace" "$seconds" env LD_LIBRARY_PATH="$libraries" "$@" \
    >"$scratch/$name.out" 2>"$details/$name.log" </dev/null || status=$?
  cat "$scratch/$name.out" >>"$details/$name.log"
  took="$((SECONDS - start)) of $seconds s"
  # A check that the budget cut short has not failed.
  ((status != 124 || SECONDS < deadline - grace)) || out_of_time "$name"
}

pass() { report "PASS $1 ($took)"; }

# fail NAME WHY: returns 1.
fail() {
  report "FAIL $1 ($2, after $took)"
  tail -n 30 "$details/$1.log" | cut -c -300 | sed 's/^/    /'
  failures=$((failures + 1))
  return 1
}

# check NAME SECONDS COMMAND...: it must exit with 0. Returns whether it did.
check() {
  attempt "$@" || return
  if ((status == 0)); then pass "$1"; else fail "$1" "exit code $status"; fi
}

# check_verdict NAME SECONDS "FIELD..." ARGUMENT...: ranktape's JSON, less its spaces and quotes,
# must match each FIELD, which is an extended regular expression.
check_verdict() {
  local name=$1 field fields
  read -ra fields <<<"$3 engine:$engine"
  attempt "$name" "$2" ranktape "${@:4}" --json || return
  ((status <= 1)) || fail "$name" "exit code $status" || return
  for field in "${fields[@]}"; do
    grep -qE "[{,]${field}[,}]" <(tr -d ' "\n' <"$scratch/$name.out") ||
      fail "$name" "the verdict lacks $field" || return
  done
  pass "$name"
}
