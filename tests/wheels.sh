#!/usr/bin/env bash
# Checks with uv that a plain install compiles nothing, on each system of docs/install.md.
# An installer takes the newest release, wheel or not, so it is those releases that need wheels.
set -euo pipefail
cd "$(dirname "$0")/.."

check() {
  local resolve=(uv pip compile -q --no-header --python-version "$1" --python-platform "$2")
  export MACOSX_DEPLOYMENT_TARGET=${3:-}
  "${resolve[@]}" pyproject.toml | "${resolve[@]}" --only-binary :all: - > /dev/null
  echo "wheels only: $*"
}

for python in 3.11 3.14 3.15; do
  macos=13.0
  [ $python != 3.15 ] || macos=15.0
  for cpu in x86_64 aarch64; do
    check $python $cpu-manylinux_2_28
    check $python $cpu-apple-darwin $macos
  done
  check $python x86_64-pc-windows-msvc
done
