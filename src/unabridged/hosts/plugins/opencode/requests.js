// What the server plugins of both versions share.
import { control, isGeminiByKey, toolDefinitions } from "../control.js"

const SPOKEN = /\/(messages|chat\/completions|responses(\/compact)?|invoke(-with-response-stream)?)$|\/anthropic\/models\/.*:(streamR|r)awPredict$/

/** Where a model request should go instead. It is about to leave, so `address` is the user's own. */
export async function routed(address, headers) {
  const { host, origin, pathname, search } = new URL(address)
  let reason = "the proxy does not take their protocol or login"
  if (headers.get("authorization")?.startsWith("AWS4-")) reason = "they are signed"
  else if (SPOKEN.test(pathname) || isGeminiByKey(pathname, headers)) {
    const { url, error, down } = await control("route", { url: origin })
    if (url) return url + pathname + search
    if (down) return tellWithoutATerminal(error)
    reason = error
  }
  await control("notice", { text: `requests to ${host} are not managed or stored: ${reason}` })
}

let told

/** In the terminal interface, the status line's plugin says it. */
function tellWithoutATerminal(text) {
  if (text !== told && process.argv.includes("run")) console.error(`unabridged: ${text}`)
  told = text
}

export async function tools() {
  return (await toolDefinitions()).map(({ name, description, schema }) => ({
    name: `ctx_${name}`,
    description,
    schema,
    async call(input, { sessionID }) {
      const { text, error } = await control("tool", { session: sessionID, name, arguments: input })
      if (error) throw new Error(error)
      return text
    },
  }))
}
