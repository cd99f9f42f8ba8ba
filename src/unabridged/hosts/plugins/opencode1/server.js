// OpenCode 1: routing, the kind of each request, and the tools.
import { control } from "../control.js"
import { routed, tools } from "../opencode/requests.js"
import { checkForAnUpgrade } from "../service.js"

const KINDS = { compaction: "compaction", title: "side", summary: "side" }
const skills = process.env.UNABRIDGED_SKILLS_FOLDER

// The launcher set this for OpenCode's start, not for the user's commands.
delete process.env[process.env.UNABRIDGED_UNSET]

// No hook has the final URL: SDKs hold their own defaults, and logins replace it inside fetch.
const send = globalThis.fetch
globalThis.fetch = Object.assign(async (input, options) => {
  const headers = new Headers(options?.headers ?? input.headers)
  const url = headers.has("x-opencode-session-id") && (await routed(input.url ?? input, headers))
  return send(url ? (input instanceof Request ? new Request(url, input) : url) : input, options)
}, send)

export default {
  id: "unabridged",
  async server({ directory }) {
    const offered = await tools()
    let setCompaction
    return {
      tool: Object.fromEntries(
        offered.map(({ name, description, call }) => [name, { description, args: {}, execute: call }]),
      ),
      // The explore subagent has only the tools on its list. The user's rules come later, and win.
      async config(config) {
        config.permission = { ...Object.fromEntries(offered.map(({ name }) => [name, "allow"])), ...config.permission }
        if (skills) config.skills = { ...config.skills, paths: [...(config.skills?.paths ?? []), skills] }
        const { compaction, mirrors } = await control("commands", {}, directory)
        // OpenCode reads this object again at each step. When the setting leaves "off", the earlier value is restored.
        let before
        setCompaction = (setting) => {
          if (before) config.compaction = before.compaction
          before = setting === "off" && { compaction: config.compaction }
          if (before) config.compaction = { ...config.compaction, auto: false }
        }
        setCompaction(compaction)
        if (!mirrors) return
        const theirs = config.permission.external_directory
        config.permission.external_directory = { ...(typeof theirs === "string" ? { "*": theirs } : theirs), [`${mirrors}/*`]: "allow" }
      },
      // The schema goes here, since in `args` every parameter would be required.
      async "tool.definition"({ toolID }, definition) {
        const tool = offered.find(({ name }) => name === toolID)
        if (tool) definition.jsonSchema = tool.schema
      },
      async "chat.message"({ sessionID }) {
        checkForAnUpgrade()
        const { compaction } = await control("commands", { session: sessionID }, directory)
        if (compaction) setCompaction(compaction)
      },
      async "chat.headers"({ agent }, { headers }) {
        if (Object.hasOwn(KINDS, agent)) headers["x-unabridged-kind"] = KINDS[agent]
      },
    }
  },
}
