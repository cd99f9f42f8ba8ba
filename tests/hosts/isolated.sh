#!/usr/bin/env bash
# Runs a command with loopback as its only network. Whatever it leaves running ends with it.
set -euo pipefail
as_root=()
[ "$(id -u)" = 0 ] || as_root=(--user --map-root-user)
exec env -i PATH="$PATH:/usr/sbin:/sbin" LANG=C.UTF-8 HOST_INSTALLS="${HOST_INSTALLS:-$PWD/.hosts}" \
  unshare "${as_root[@]}" --net --pid --fork --mount-proc --kill-child \
  bash -c 'ip link set lo up && "$@"; exit $?' isolated "$@"
