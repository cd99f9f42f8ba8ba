#!/usr/bin/env bash
# Installs the pinned hosts that the tests run, into the folder given. Needs micromamba; Linux only.
set -euo pipefail
folder=$1
mkdir -p "$folder"
cd "$folder"

[ -x tools/bin/node ] || micromamba create -q -y -p "$PWD/tools" -c conda-forge 'nodejs=24.16' ripgrep fd-find
export PATH="$PWD/tools/bin:$PATH"
arch=$(node -p process.arch)

# install NAME PACKAGE@VERSION COMMAND PATH-UNDER-node_modules
install() {
  [ "$(cat "$1/installed" 2>/dev/null)" != "$2" ] || return 0
  npm install --prefix "$1" --ignore-scripts --no-audit --no-fund --loglevel=error "$2"
  mkdir -p "$1/bin"
  test -e "$1/node_modules/$4"
  ln -sf "../node_modules/$4" "$1/bin/$3"
  echo "$2" > "$1/installed"
}

install pi @earendil-works/pi-coding-agent@1.10.0 pi .bin/pi
install opencode1 "opencode-linux-$arch@1.19.5" opencode "opencode-linux-$arch/bin/opencode"
install opencode2 "@opencode/cli-linux-$arch@2.2.5" opencode "@opencode/cli-linux-$arch/bin/opencode"
install claude "@anthropic-ai/claude-code-linux-$arch@2.1.358" claude "@anthropic-ai/claude-code-linux-$arch/claude"
install codex @openai/codex@0.177.3 codex .bin/codex
install gemini @google/gemini-cli@0.72.0 gemini .bin/gemini
