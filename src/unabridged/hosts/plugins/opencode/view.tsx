/** @jsxImportSource @opentui/solid */
// What the terminal plugins of both versions share.
import { useTerminalDimensions } from "@opentui/solid"
import { createSignal } from "solid-js"
import { command, status } from "../control.js"

/** Follows the session on screen, and runs commands on it. */
export function connect({ session, toast, dialog, bind, colours, renderer, choose, models }) {
  const [line, setLine] = createSignal("")
  async function refresh() {
    const now = await status(session())
    setLine(now.line)
    // A toast replaces the one before it.
    const message = now.notices.map(({ text }) => text).join("\n")
    const variant = now.notices.some(({ level }) => level === "warning") ? "warning" : "info"
    if (message) toast({ title: "ctx", message, variant, duration: 8000 })
  }
  async function handOver(run) {
    await renderer.suspend()
    return run().finally(async () => {
      await renderer.resume()
      renderer.requestRender()
    })
  }
  const timer = setInterval(refresh, 1000)
  return {
    stop: () => clearInterval(timer),
    statusLine: () => <text fg={colours().muted} flexShrink={0} wrapMode="none">{line()}</text>,
    async run(typed = "") {
      const { text, error } = await command(session(), typed, { models: models(), choose, handOver })
      if (error) toast({ title: "ctx", message: error, variant: "warning", duration: 8000 })
      else if (text) dialog(() => <Answer title={typed.startsWith("/") ? typed : `ctx ${typed}`} text={text} bind={bind} colours={colours()} />)
    },
  }
}

function Answer({ title, text, bind, colours }) {
  const size = useTerminalDimensions()
  const height = () => Math.floor(size().height * 0.6)
  let body
  const steps = { up: -1, down: 1, pageup: 1 - height(), pagedown: height() - 1 }
  bind(Object.entries(steps).map(([key, step]) => [key, () => void body.scrollBy(step)]))
  return (
    <box paddingLeft={2} paddingRight={2} paddingBottom={1} gap={1}>
      <box flexDirection="row" justifyContent="space-between">
        <text fg={colours.text}><b>{title}</b></text>
        <text fg={colours.muted}>esc</text>
      </box>
      <scrollbox ref={(box) => (body = box)} maxHeight={height()} contentOptions={{ minHeight: 0 }}>
        <text fg={colours.text} marginRight={1}>{text}</text>
      </scrollbox>
    </box>
  )
}
