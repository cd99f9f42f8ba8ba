// `/ctx`, the status line and notices; when installed, also the routing and the tools.
// A hooks module has no Node, so it cannot share control.js.
import { checkForAnUpgrade, findService, withLoopback } from "./service.js"

let shown = 0
let status = ""
let told = ""
let launch

const serviceFile = ($) => `${$.plugin.root}/hooks/service.json`

async function proxy($) {
  return (
    launch ??
    findService(serviceFile($), {
      read: (path) => $.fs.read(path),
      post: async (url, body) => JSON.parse((await $.http.fetch(url, { method: "POST", body, redirect: "manual", timeoutMs: 5000 })).text),
      run: (command) => $.process.run(command, { timeoutMs: 90000 }),
    })
  )
}

/** Never throws: a failure comes back as `{error}`. */
async function control($, route, body = {}, found) {
  try {
    const { url, token, error } = found ?? (await proxy($))
    if (error) return { error }
    const response = await $.http.fetch(`${url}/${route}`, {
      method: "POST",
      headers: { authorization: `Bearer ${token}`, "x-unabridged-project": encodeURIComponent(await $.session.cwd()) },
      body: JSON.stringify({ session: await $.session.id(), ...body }),
      timeoutMs: 600000,
    })
    return response.ok ? JSON.parse(response.text) : { error: `the proxy answered ${response.status}` }
  } catch (error) {
    return { error: `the proxy cannot be reached: ${error.message}` }
  }
}

/** What decides where requests go. The host refuses a variable whose name is not spelled out. */
async function environment($) {
  const asked = {
    ANTHROPIC_BASE_URL: $.env.get("ANTHROPIC_BASE_URL"),
    ANTHROPIC_BEDROCK_BASE_URL: $.env.get("ANTHROPIC_BEDROCK_BASE_URL"),
    ANTHROPIC_BEDROCK_MANTLE_BASE_URL: $.env.get("ANTHROPIC_BEDROCK_MANTLE_BASE_URL"),
    ANTHROPIC_CONFIG_DIR: $.env.get("ANTHROPIC_CONFIG_DIR"),
    ANTHROPIC_FOUNDRY_BASE_URL: $.env.get("ANTHROPIC_FOUNDRY_BASE_URL"),
    ANTHROPIC_FOUNDRY_RESOURCE: $.env.get("ANTHROPIC_FOUNDRY_RESOURCE"),
    ANTHROPIC_PROFILE: $.env.get("ANTHROPIC_PROFILE"),
    ANTHROPIC_UNIX_SOCKET: $.env.get("ANTHROPIC_UNIX_SOCKET"),
    ANTHROPIC_VERTEX_BASE_URL: $.env.get("ANTHROPIC_VERTEX_BASE_URL"),
    AWS_ACCESS_KEY_ID: $.env.get("AWS_ACCESS_KEY_ID"),
    AWS_BEARER_TOKEN_BEDROCK: $.env.get("AWS_BEARER_TOKEN_BEDROCK"),
    AWS_CONFIG_FILE: $.env.get("AWS_CONFIG_FILE"),
    AWS_DEFAULT_REGION: $.env.get("AWS_DEFAULT_REGION"),
    AWS_EC2_METADATA_DISABLED: $.env.get("AWS_EC2_METADATA_DISABLED"),
    AWS_PROFILE: $.env.get("AWS_PROFILE"),
    AWS_REGION: $.env.get("AWS_REGION"),
    AWS_SECRET_ACCESS_KEY: $.env.get("AWS_SECRET_ACCESS_KEY"),
    AWS_SESSION_TOKEN: $.env.get("AWS_SESSION_TOKEN"),
    AWS_SHARED_CREDENTIALS_FILE: $.env.get("AWS_SHARED_CREDENTIALS_FILE"),
    CLAUDE_CODE_CLIENT_CERT: $.env.get("CLAUDE_CODE_CLIENT_CERT"),
    CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING: $.env.get("CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING"),
    CLAUDE_CODE_SKIP_BEDROCK_AUTH: $.env.get("CLAUDE_CODE_SKIP_BEDROCK_AUTH"),
    CLAUDE_CODE_SKIP_MANTLE_AUTH: $.env.get("CLAUDE_CODE_SKIP_MANTLE_AUTH"),
    CLAUDE_CODE_USE_ANTHROPIC_AWS: $.env.get("CLAUDE_CODE_USE_ANTHROPIC_AWS"),
    CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD: $.env.get("CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD"),
    CLAUDE_CODE_USE_BEDROCK: $.env.get("CLAUDE_CODE_USE_BEDROCK"),
    CLAUDE_CODE_USE_FOUNDRY: $.env.get("CLAUDE_CODE_USE_FOUNDRY"),
    CLAUDE_CODE_USE_MANTLE: $.env.get("CLAUDE_CODE_USE_MANTLE"),
    CLAUDE_CODE_USE_VERTEX: $.env.get("CLAUDE_CODE_USE_VERTEX"),
    DISABLE_AUTO_COMPACT: $.env.get("DISABLE_AUTO_COMPACT"),
    ENABLE_TOOL_SEARCH: $.env.get("ENABLE_TOOL_SEARCH"),
    HTTPS_PROXY: $.env.get("HTTPS_PROXY"),
    HTTP_PROXY: $.env.get("HTTP_PROXY"),
    XDG_CONFIG_HOME: $.env.get("XDG_CONFIG_HOME"),
    http_proxy: $.env.get("http_proxy"),
    https_proxy: $.env.get("https_proxy"),
  }
  return Object.fromEntries(await Promise.all(Object.entries(asked).map(async ([name, value]) => [name, await value])))
}

async function setVariables($, values) {
  const setters = {
    ANTHROPIC_BASE_URL: (value) => $.env.set("ANTHROPIC_BASE_URL", value),
    ANTHROPIC_BEDROCK_BASE_URL: (value) => $.env.set("ANTHROPIC_BEDROCK_BASE_URL", value),
    ANTHROPIC_BEDROCK_MANTLE_BASE_URL: (value) => $.env.set("ANTHROPIC_BEDROCK_MANTLE_BASE_URL", value),
    ANTHROPIC_FOUNDRY_BASE_URL: (value) => $.env.set("ANTHROPIC_FOUNDRY_BASE_URL", value),
    ANTHROPIC_FOUNDRY_RESOURCE: (value) => $.env.set("ANTHROPIC_FOUNDRY_RESOURCE", value),
    ANTHROPIC_VERTEX_BASE_URL: (value) => $.env.set("ANTHROPIC_VERTEX_BASE_URL", value),
    CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING: (value) => $.env.set("CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING", value),
    CLAUDE_CODE_GATEWAY_HINT_HEADERS: (value) => $.env.set("CLAUDE_CODE_GATEWAY_HINT_HEADERS", value),
    DISABLE_AUTO_COMPACT: (value) => $.env.set("DISABLE_AUTO_COMPACT", value),
    ENABLE_TOOL_SEARCH: (value) => $.env.set("ENABLE_TOOL_SEARCH", value),
  }
  await Promise.all(Object.entries(values).map(([name, value]) => setters[name]?.(value ?? undefined)))
}

let routing
let checkedUrl

/** Points the host at the service while that answers, and at the user's own URL while it does not. */
function route($) {
  return (routing ??= reroute($).finally(() => (routing = undefined)))
}

async function reroute($) {
  const found = await proxy($)
  // In the environment, since a reload of this module and a child process both need it.
  const { name, ours, theirs } = JSON.parse((await $.env.get("UNABRIDGED_ROUTED")) ?? "{}")
  const current = await environment($)
  const isRouted = ours && ours === current[name]
  if (isRouted && found.url && found.url === checkedUrl) return true
  const given = { ...current, ...(isRouted ? theirs : {}) }
  const { variables, isLasting, error } = await control($, "claude", { environment: given }, found)
  if (variables) {
    const before = Object.fromEntries(Object.keys(variables).map((name) => [name, given[name] ?? null]))
    const url = Object.keys(variables).find((name) => name.endsWith("_BASE_URL"))
    await $.env.set("UNABRIDGED_ROUTED", JSON.stringify({ name: url, ours: variables[url], theirs: before }))
    await setVariables($, variables)
  } else {
    if (isRouted) await setVariables($, theirs)
    if (error !== told) $.ui.log(error)
  }
  told = error
  checkedUrl = isLasting ? found.url : undefined
  return Boolean(variables)
}

/** `claude -p` shows nothing that a plugin logs, and gives it no way to standard error. */
async function tellWithNoInterface($, text) {
  const script = 'printf "unabridged: %s\\n" "$1" >> /proc/$PPID/fd/2 || printf "unabridged: %s\\n" "$1" > /dev/tty'
  await $.process.run(["sh", "-c", script, "sh", text]).catch(() => {})
}

async function exemptLoopback($) {
  const proxies = [$.env.get("HTTPS_PROXY"), $.env.get("HTTP_PROXY"), $.env.get("https_proxy"), $.env.get("http_proxy")]
  if (!(await Promise.all(proxies)).some(Boolean)) return
  const exempt = withLoopback((await $.env.get("no_proxy")) || (await $.env.get("NO_PROXY")))
  await Promise.all([$.env.set("no_proxy", exempt), $.env.set("NO_PROXY", exempt)])
}

async function refresh($) {
  const isRouted = launch || (await route($))
  const { line = "ctx unreachable", notices = [] } = isRouted ? await control($, "status", { after: shown }) : { line: "ctx bypassed" }
  if (line !== status) {
    status = line
    $.ui.invalidate("ui.render")
  }
  for (const notice of notices.filter(({ id }) => id > shown)) {
    shown = notice.id
    $.ui.log(notice.text)
  }
}

export function register(on) {
  let commands = []
  let name = "ctx"

  on("session.start", async ($, event, next) => {
    const tokenFile = await $.env.get("UNABRIDGED_TOKEN_FILE")
    if (tokenFile && (await $.fs.exists(tokenFile))) {
      launch = { url: await $.env.get("UNABRIDGED_CONTROL"), token: await $.fs.read(tokenFile) }
    } else {
      await exemptLoopback($)
    }
    const isRouted = launch || (await route($))
    if (told && !event.isInteractive) await tellWithNoInterface($, told)
    const offered = await control($, "commands")
    // Only the installed copy has this file. A launch gives the host an MCP server and rules.
    // A service that is down may come back, and the tools must be there then.
    if ((isRouted || offered.error) && (await $.fs.exists(serviceFile($)))) {
      const { tools } = JSON.parse(await $.fs.read(serviceFile($)))
      on("tool.list", async ($, event, next) => {
        const { value } = await next(event)
        const entry = ({ name, description, schema }) => ({ name: `ctx_${name}`, description, inputSchema: schema, mcp: false })
        return { value: [...value, ...tools.map(entry)] }
      })
      const names = new RegExp(`^ctx_(${tools.map(({ name }) => name).join("|")})$`)
      on("tool.call", { tool: names }, async ($, { tool, tool_use_id, agentId, ...given }) => {
        const params = { name: tool.replace("ctx_", ""), arguments: given, _meta: { "claudecode/toolUseId": tool_use_id } }
        const { result, error } = await control($, "mcp", { jsonrpc: "2.0", id: 1, method: "tools/call", params })
        const text = result?.content[0].text ?? error.message ?? error
        return result && !result.isError ? { result: text } : { deny: text }
      })
      if (offered.mirrors) {
        on("tool.check", { tool: /^(Read|Edit|Write)$/ }, async ($, event, next) => {
          const verdict = await next(event)
          if (verdict.decision !== "ask") return verdict
          const resolved = async (path) => (await $.fs.stat(path, { resolve: true })).realPath.replaceAll("\\", "/")
          const isMirror = (await resolved(event.input.file_path)).startsWith(`${await resolved(offered.mirrors)}/`)
          return isMirror ? { decision: "allow" } : verdict
        })
      }
    }
    const theirs = (await $.command.list()).map((command) => command.name)
    commands = offered.commands ?? []
    if (theirs.includes(name)) name = "unabridged"
    const ctx = { name, line: "", description: "Show and manage what the model is sent" }
    const slashes = offered.commands ? [ctx, ...offered.aliases.filter((alias) => !theirs.includes(alias.name))] : []
    for (const { name, line, description } of slashes) {
      await $.command.register({ name, description, argumentHint: line ? "[…]" : "[status|compact|undo|grep|help|…]" })
      on("command.run", { command: name }, async ($, { args }) => {
        const { error, text = error } = await control($, "command", { line: `${line} ${args}` })
        await refresh($)
        // The host puts our name before the first line, which would push it out of its columns.
        return { text: text.includes("\n") ? `\n${text}` : text, isTextDisplayOnly: true }
      })
      // The host would draw the answer as Markdown, and lose the marks in `__init__`.
      on("ui.render", { component: "CommandOutput", props: { command: name } }, ($, event) => {
        const { Box, Text } = $.ui.resolve(event)
        const text = event.props.text.replace(/^unabridged: \n?/, "")
        return h(Box, { paddingLeft: 2 }, h(Text, {}, text))
      })
    }
    $.clock.every(1000, () => refresh($))
    return next(event)
  })

  // Before each request that a prompt leads to. The clock above covers the others.
  on("prompt.submit", async ($, event, next) => {
    checkForAnUpgrade()
    if (!launch) await route($)
    return next(event)
  })
  on("turn.step", async function* ($, event, next) {
    if (!launch) await route($)
    return yield* next(event)
  })

  on("ui.render", { component: "StatusLine" }, ($, event, next) => {
    const text = [event.props.text?.trimEnd(), status].filter(Boolean).join("  ")
    return next({ ...event, props: { ...event.props, text } })
  })

  on("prompt.autocomplete", async ($, event, next) => {
    const others = await next(event)
    if (event.text.slice(0, event.start).trimEnd() !== `/${name}`) return others
    const rows = commands
      .filter((command) => command.name.startsWith(event.token) && command.name !== event.token)
      .map((command) => ({ text: command.name, description: command.description }))
    return { suggestions: [...others.suggestions, ...rows] }
  })
}
