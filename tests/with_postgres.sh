#!/usr/bin/env bash
# Runs a command with PostgreSQL's programs in POSTGRES_BIN. Unless that is set, they come from
# conda-forge, into a temporary folder: an unprivileged user must be able to reach it.
set -euo pipefail
if [ -z "${POSTGRES_BIN:-}" ]; then
  folder=$(mktemp -d)
  trap 'rm -rf "$folder"' EXIT
  chmod 755 "$folder"
  micromamba create -q -y -p "$folder/postgres" -c conda-forge 'postgresql=18'
  export POSTGRES_BIN=$folder/postgres/bin
fi
"$@"
