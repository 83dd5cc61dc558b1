# What the scripts share. Sourcing it moves to the root of the project.
# shellcheck shell=bash

set -euo pipefail
build=$(realpath -m "${RANKTAPE_BUILD:-$(dirname "${BASH_SOURCE[0]}")/../build}")
cd "$(dirname "${BASH_SOURCE[0]}")/.."

say() { printf '%s\n' "$*" >&2; }

# die EXIT_CODE MESSAGE
die() {
  say "${0##*/}: $2"
  exit "$1"
}

# configure PRESET FOLDER
configure() {
  # This is the only way in which CI's build differs from a user's.
  local options=("-DRANKTAPE_WERROR=${CI:+ON}")
  [[ -z ${RANKTAPE_NVIDIA_ROOT:-} ]] || options+=("-DRANKTAPE_NVIDIA_ROOT=$RANKTAPE_NVIDIA_ROOT")
  cmake --preset "$1" -B "$2" --log-level=WARNING "${options[@]}" >/dev/null
}

# build_product TARGET...: the program, its libraries and those targets, without the tests.
build_product() {
  configure release "$build"
  cmake --build "$build" --target {recorder,replayer,cli,simulator}/all "$@" >&2
}

# shellcheck source=tests/gpu/count_gpus.sh
source tests/gpu/count_gpus.sh
