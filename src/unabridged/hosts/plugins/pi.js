// Pi's extension: routing, the tools, /ctx, the status line and compaction.
import { command, control, isGeminiByKey, proxy, slashCommands, status, toolDefinitions } from "./control.js"
import { checkForAnUpgrade } from "./service.js"

const SESSION = "x-unabridged-session"
const ROUTED = /\/(messages|chat\/completions|responses)$/
const SPOKEN = /^(anthropic-messages|openai-completions|(azure-)?openai-responses|mistral-conversations|google-generative-ai)$/

// A provider's URL can depend on the model and on the login, and Pi reads a server's quirks from
// it. So the URL stays as configured, and the request is turned aside only as it leaves.
function routeModelRequests() {
  const direct = globalThis.fetch
  if (direct.unabridged) return
  globalThis.fetch = async (input, init) => {
    const headers = new Headers(init?.headers)
    if (input instanceof Request || !headers.has(SESSION)) return direct(input, init)
    const target = new URL(input)
    if (!ROUTED.test(target.pathname) && !isGeminiByKey(target.pathname, headers)) return direct(input, init)
    const { url, error, down } = await control("route", { url: target.origin })
    if (down) return direct(input, init)
    if (error) throw new Error(`unabridged: ${error}`)
    return direct(url + target.pathname + target.search, init)
  }
  globalThis.fetch.unabridged = true
}

function terminalOf({ ui, model, modelRegistry }) {
  return {
    models: modelRegistry.getAvailable().filter(({ provider }) => provider === model?.provider).map(({ id }) => id),
    choose: (title, labels) => ui.select(title, labels),
    handOver: (run) =>
      ui.custom(async (tui, _theme, _keys, done) => {
        tui.stop()
        const outcome = await run()
        tui.start()
        tui.requestRender(true)
        done(outcome)
        return { render: () => [], invalidate() {} }
      }),
  }
}

export default async function (pi) {
  const session = (ctx) => ctx.sessionManager.getSessionId()
  const tell = (ctx, text, level) => (ctx.hasUI ? ctx.ui.notify(text, level) : console.error(text))
  const warned = new Set()
  let compacting = false

  async function refresh(_event, ctx) {
    if (!ctx.hasUI) return
    const { line, notices } = await status(session(ctx))
    ctx.ui.setStatus("unabridged", line)
    for (const notice of notices) ctx.ui.notify(`ctx: ${notice.text}`, notice.level)
  }
  for (const event of ["session_start", "turn_end", "agent_end"]) pi.on(event, refresh)

  pi.on("before_provider_headers", (event, ctx) => {
    routeModelRequests()
    event.headers[SESSION] = session(ctx)
    if (compacting) event.headers["x-unabridged-kind"] = "compaction"
  })

  pi.on("before_agent_start", async (_event, ctx) => {
    checkForAnUpgrade()
    const { error } = await proxy()
    if (error && !ctx.hasUI) tell(ctx, `unabridged: ${error}`)
    const api = ctx.model?.api ?? ""
    const socket = api === "openai-codex-responses"
    if (SPOKEN.test(api) || warned.has(api) || (socket && pi.getSettings().transport === "sse")) return
    warned.add(api)
    const remedy = socket ? ' over a WebSocket; set "transport": "sse" in Pi\'s settings' : ""
    tell(ctx, `unabridged: requests to ${ctx.model?.provider} go around the proxy${remedy}`, "warning")
  })

  pi.on("session_before_compact", async ({ reason, preparation }, ctx) => {
    const { compaction } = await control("commands", { session: session(ctx) })
    if (reason !== "manual" && compaction === "off") return { cancel: true }
    const { summary } = await control("summary", { session: session(ctx) })
    compacting = !summary
    const { firstKeptEntryId, tokensBefore } = preparation
    if (summary) return { compaction: { summary, firstKeptEntryId, tokensBefore } }
  })
  for (const event of ["session_compact", "session_compact_failed"]) pi.on(event, () => void (compacting = false))

  for (const tool of await toolDefinitions()) {
    pi.registerTool({
      name: `ctx_${tool.name}`,
      label: `ctx ${tool.name}`,
      description: tool.description,
      parameters: tool.schema,
      async execute(_id, given, _signal, _update, ctx) {
        const { text, error } = await control("tool", { session: session(ctx), name: tool.name, arguments: given })
        if (error) throw new Error(error)
        return { content: [{ type: "text", text }], details: {} }
      },
    })
  }

  const offered = await control("commands")
  // Only now are the user's own commands known.
  pi.on("session_start", () => {
    const theirs = pi.getCommands().filter((each) => each.sourceInfo?.path !== import.meta.filename)
    for (const { name, line, description } of slashCommands(offered, theirs)) {
      pi.registerCommand(name, {
        description,
        getArgumentCompletions: (typed) =>
          offered.commands
            .filter(({ name }) => !line && name.startsWith(typed) && name !== typed)
            .map(({ name, description }) => ({ value: name, label: name, description })),
        async handler(typed, ctx) {
          const { error, text = error } = await command(session(ctx), `${line} ${typed}`, ctx.mode === "tui" ? terminalOf(ctx) : {})
          if (text) tell(ctx, text, error ? "warning" : "info")
          await refresh(undefined, ctx)
        },
      })
    }
  })
}
