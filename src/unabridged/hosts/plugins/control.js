// The plugins' one way to reach the proxy: the launch's, or else the service. All logic is on its side.
import { execFile, spawn } from "node:child_process"
import { existsSync, readFileSync } from "node:fs"
import { fileURLToPath } from "node:url"
import { findService, withLoopback } from "./service.js"

// Taken now, since a plugin may wrap it.
const { fetch } = globalThis
const { env } = process
const SERVICE = fileURLToPath(new URL("service.json", import.meta.url))
const read = (path) => readFileSync(path, "utf8")

// A launch's variables can outlive it, as in a tmux server.
const isLaunched = env.UNABRIDGED_CONTROL && existsSync(env.UNABRIDGED_TOKEN_FILE)
const launch = isLaunched && { url: env.UNABRIDGED_CONTROL, token: read(env.UNABRIDGED_TOKEN_FILE) }

if (!launch && Object.keys(env).some((name) => /^(https?|all)_proxy$/i.test(name))) {
  env.no_proxy = env.NO_PROXY = withLoopback(env.no_proxy || env.NO_PROXY)
}

const system = {
  read,
  post: async (url, body) => (await fetch(url, { method: "POST", body, redirect: "error", signal: AbortSignal.timeout(5000) })).json(),
  run: ([program, ...rest]) =>
    new Promise((done) =>
      execFile(program, rest, { windowsHide: true }, (error, _, stderr) => done({ exitCode: error ? 1 : 0, stderr: stderr || error?.message })),
    ),
}

/** `{url, token}`, or `{error}`. */
export const proxy = async () => launch || findService(SERVICE, system)

/** Never throws: a failure comes back as `{error}`, with `down` if the service cannot start. */
export async function control(route, body = {}, project = process.cwd()) {
  const { url, token, error } = await proxy()
  if (error) return { error, down: true }
  try {
    const response = await fetch(`${url}/${route}`, {
      method: "POST",
      headers: { authorization: `Bearer ${token}`, "x-unabridged-project": encodeURIComponent(project) },
      body: JSON.stringify(body),
    })
    return response.ok ? await response.json() : { error: `the proxy answered ${response.status}` }
  } catch (error) {
    return { error: `the proxy cannot be reached: ${error.message}` }
  }
}

/** Whether a request goes to Gemini's API with a key. Vertex's paths name a publisher, and a Google account has no key. */
export const isGeminiByKey = (path, headers) =>
  /\/models\/.*:(streamG|g)enerateContent$/.test(path) && !path.includes("/publishers/") && Boolean(headers.get("x-goog-api-key"))

/** From the installed copy while the service is down, so that the tools are there when it comes back. */
export async function toolDefinitions() {
  const { tools } = await control("tools")
  return tools ?? (existsSync(SERVICE) ? JSON.parse(read(SERVICE)).tools : [])
}

/** Runs a slash command. The host lends `choose(title, labels)` and `handOver(run)`, which frees its terminal meanwhile. */
export async function command(session, line, { models, choose, handOver }) {
  const answer = await control("command", { session, line, models })
  if (answer.panel && handOver) {
    const [program, ...rest] = answer.panel
    const run = () => new Promise((done) => spawn(program, rest, { stdio: "inherit" }).on("error", done).on("exit", done))
    if ((await handOver(run)) === 0) return {}
  }
  if (!answer.questions) return answer
  for (const { title, options } of answer.questions) {
    const choice = await choose(title, options.map(({ label }) => label))
    if (!choice) return {}
    line += ` ${options.find(({ label }) => label === choice).words}`
  }
  return control("command", { session, line })
}

let shown = 0
let outage

/** The status line, and the notices that have not been handed out yet. */
export async function status(session) {
  const { line = "ctx unreachable", notices = [], error, down } = await control("status", { session, after: shown })
  const fresh = notices.filter((notice) => notice.id > shown)
  shown = fresh.at(-1)?.id ?? shown
  if (down && error !== outage) fresh.push({ text: error, level: "warning" })
  outage = error
  return { line, notices: fresh }
}

/** Our slash commands, /ctx first, each with the `line` that it starts. A command of the user's keeps its name. */
export function slashCommands({ commands, aliases }, theirs) {
  if (!commands) return []
  const taken = (name) => theirs?.some((each) => each.name === name)
  const ctx = { name: taken("ctx") ? "unabridged" : "ctx", line: "", description: "Context: status, compact, undo, grep and more" }
  return [ctx, ...aliases.filter(({ name }) => !taken(name))]
}
