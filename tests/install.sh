#!/usr/bin/env bash
# Installs the committed tree as a user would, outside the checkout, and tries the main commands.
#   tests/install.sh wheel|git [PYTHON]
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap '[ -z "${server:-}" ] || kill "$server"; rm -rf "$work"' EXIT
cd "$work"

"${2:-python3}" -m venv venv
source="git+file://$root"
if [ "$1" = wheel ]; then
  venv/bin/pip wheel -q --no-deps -w dist "$source"
  source=$(echo dist/*.whl)
fi
venv/bin/pip install -q "$source"
export UNABRIDGED_HOME=$work/home UNABRIDGED_SUMMARIZER=none PATH=$work/venv/bin:$PATH

python "$root/examples/synthetic_session.py" > session.jsonl
unabridged replay session.jsonl --budget 24k --html page.html | grep Revisions
unabridged import session.jsonl
unabridged panel --text overview > /dev/null

# One request through each kind of proxy, to a provider that sends the body back.
cat > echo.py <<'PYTHON'
import http.server

class Echo(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)

server = http.server.HTTPServer(("127.0.0.1", 0), Echo)
print(f"http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
PYTHON
cat > ask.py <<'PYTHON'
import json, os, urllib.request

body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Sow."}]}).encode()
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
sent = direct.open(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body).read()
assert b"LIVE_CONTEXT" in sent and b"Tidy up" in sent, sent
PYTHON
exec 3< <(exec python echo.py 2> /dev/null)
server=$!
read -r upstream <&3
options=(--mode mirror --steering house)

OPENAI_BASE_URL=$upstream/v1 unabridged run "${options[@]}" -- python ask.py

exec 4< <(exec unabridged serve --port 0 --upstream "$upstream" "${options[@]}")
proxy=$!
trap 'kill "$server" "$proxy"; rm -rf "$work"' EXIT
read -r listening <&4
OPENAI_BASE_URL=$(grep -o 'http://127[0-9.:]*' <<< "$listening" | head -1)/v1 python ask.py

# With no service manager on its PATH, `install` registers nothing with this machine.
mkdir user
as_user() { env -i HOME="$work/user" PATH="$work/venv/bin" unabridged "$@"; }
trap 'kill "$server" "$proxy"; as_user uninstall --yes > /dev/null; rm -rf "$work"' EXIT
as_user install codex pi --yes > /dev/null
[ "$(as_user status 2>&1 | grep -c 'routed; no request yet')" = 2 ]
as_user uninstall --yes > /dev/null
[ ! -e user/.codex/config.toml ] && [ ! -e user/.pi/agent/extensions/unabridged ] || exit 1
echo "Installed from $1: replay, serve, run and install work."
