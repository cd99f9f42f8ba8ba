// OpenCode 2: routing, the kind of each request, the tools and compaction.
import { control } from "../control.js"
import { routed, tools } from "../opencode/requests.js"

export default {
  id: "unabridged",
  async setup(host) {
    await host.provider.transform((providers) => {
      for (const { provider } of providers.list())
        providers.update(provider.id, (each) => {
          if (each.settings?.transport) each.settings = { ...each.settings, transport: "http" }
        })
    })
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
    await host.tool.transform((registry) => {
      for (const { name, description, schema, call } of offered) {
        const execute = async (input, context) => ({ content: await call(input, context) })
        registry.add({ name, description, input: schema, options: { codemode: false }, execute })
      }
    })
  },
}
