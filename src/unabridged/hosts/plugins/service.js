// How an installed plugin finds the service, and starts it. Claude Code's plugins have no Node,
// so the caller gives `read(path)`, `post(url, body)` and `run(command)`.

let checkVersion = true
let failure
let finding

/** At each prompt. A service that an upgrade has outdated is replaced by the start command. */
export function checkForAnUpgrade() {
  checkVersion = true
}

/** NO_PROXY with our address, which a corporate proxy cannot reach. Most programs honour `*` only when it stands alone. */
export const withLoopback = (exempt) => (exempt === "*" ? exempt : [exempt, "127.0.0.1"].filter(Boolean).join(","))

/** `{url, token}` once the listener has shown that it is ours, or else `{error}`. */
export function findService(file, system) {
  if (failure && Date.now() < failure.until) return failure
  return (finding ??= find(file, system).finally(() => (finding = undefined)))
}

async function find(file, system) {
  const began = Date.now()
  try {
    const { folder, start } = JSON.parse(await system.read(file))
    const found = await proven(folder, system).catch(() => {})
    if (found) return found
    const { exitCode, stderr } = await system.run(start)
    if (exitCode !== 0) throw new Error(stderr.trim().split("\n").at(-1))
    return await address(folder, system)
  } catch ({ message }) {
    const said = message.startsWith("unabridged: ")
      ? message.replace("unabridged: ", "")
      : `the service cannot start (${message}). Run \`unabridged install\`.`
    // A start that is slow to fail must not hold up every request.
    const until = Date.now() + 1000 + 10 * (Date.now() - began)
    return (failure = { error: `${said} Until then, requests go straight to the provider.`, until })
  }
}

async function address(folder, { read }) {
  const [state, token] = await Promise.all([read(`${folder}/state.json`), read(`${folder}/token`)])
  const { port, secret } = JSON.parse(state)
  return { url: `http://127.0.0.1:${port}/_unabridged`, token, secret }
}

async function proven(folder, system) {
  const found = await address(folder, system)
  const challenge = crypto.randomUUID().replaceAll("-", "")
  const asked = JSON.stringify({ challenge, check_version: checkVersion })
  checkVersion = false
  const { proof, outdated } = await system.post(`${found.url}/health`, asked)
  return !outdated && proof === (await hmac(found.secret, `'proof ${challenge}'`)) && found
}

// Claude Code's `crypto` has only `digest`. The key is 64 characters, which is one block.
async function hmac(key, text) {
  const bytes = (value) => new TextEncoder().encode(value)
  const hash = async (pad, rest) =>
    new Uint8Array(await crypto.subtle.digest("SHA-256", Uint8Array.of(...bytes(key).map((byte) => byte ^ pad), ...rest)))
  const signature = await hash(0x5c, await hash(0x36, bytes(text)))
  return Array.from(signature, (byte) => byte.toString(16).padStart(2, "0")).join("")
}
