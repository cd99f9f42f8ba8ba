// OpenCode 2: routing, the kind of each request, the tools and compaction.
import { control, proxy } from "../control.js"
import { routed, tools } from "../opencode/requests.js"
import { checkForAnUpgrade } from "../service.js"

export default {
  id: "unabridged",
  async setup(host) {
    // The proxy declines, and OpenCode falls back to HTTP. A plugin cannot overrule `transport`.
    await host.session.hook("experimental.ws.handshake", async (event) => {
      const { url } = await proxy()
      if (url) event.url = url.replace("http", "ws")
    })
    await host.session.hook("prompt", checkForAnUpgrade)
    await host.session.hook("model.request", ({ kind, headers }) => {
      if (kind !== "primary") headers["x-unabridged-kind"] = kind === "compaction" ? kind : "side"
    })
    await host.session.hook("http.request", async (event) => {
      const url = await routed(event.request.url, event.request.headers)
      if (url) event.request = new Request(url, event.request)
    })
    await host.session.hook("compaction", async (event) => {
      const { summary } = await control("summary", { session: event.sessionID })
      if (summary) event.result ??= { summary }
    })
    const offered = await tools()
    // The explore subagent has only the tools on its list. The user's rules come later, and win.
    await host.agent.transform((agents) => {
      if (!agents.get("explore")) return
      agents.update("explore", ({ permissions }) => {
        const list = permissions.findIndex(({ action, effect }) => action === "*" && effect === "deny") + 1
        permissions.splice(list, 0, ...offered.map(({ name }) => ({ action: name, resource: "*", effect: "allow" })))
      })
    })
    await host.tool.transform((registry) => {
      for (const { name, description, schema, call } of offered) {
        const execute = async (input, context) => ({ content: await call(input, context) })
        registry.add({ name, description, input: schema, options: { codemode: false }, execute })
      }
    })
  },
}
