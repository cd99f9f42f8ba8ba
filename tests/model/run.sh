#!/usr/bin/env bash
# Starts llama.cpp on loopback and has it summarize the files given. Run it under isolated.sh,
# which also ends the server.
set -euo pipefail
"$HOST_INSTALLS/llama/bin/llama-server" -m "$HOST_INSTALLS/model.gguf" --host 127.0.0.1 --port 8080 \
  -c 8192 -np 1 -t 1 -fa off -ctk f32 -ctv f32 --seed 1 --offline > build/llama.log 2>&1 &
until grep -qs 'listening on' build/llama.log && grep -q 'model loaded' build/llama.log; do
  kill -0 $! || { cat build/llama.log; exit 1; }
  sleep 1
done
.venv/bin/python -m benchmarks.summaries --url http://127.0.0.1:8080/v1 --output 300 --show "$@"
