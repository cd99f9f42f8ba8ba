// OpenCode 2: /ctx and the status line.
import { ABOUT, commandName, commands, connect } from "../opencode/view.tsx"

export default {
  id: "unabridged.tui",
  async setup(host) {
    const view = connect({
      session: () => host.ui.router.current().sessionID,
      colours: () => ({ text: host.theme.text.base, muted: host.theme.text.muted }),
      toast: host.ui.toast.show,
      bind: (keys) => host.keymap.layer(() => ({ mode: "modal", priority: 1000, commands: keys.map(([bind, run]) => ({ bind, run })) })),
      dialog(render) {
        host.ui.dialog.show(render)
        host.ui.dialog.set({ size: "xlarge", centered: true })
      },
    })
    const offered = await commands()
    const layer = () => {
      const ctx = commandName(host.data.location.command.list(host.location))
      const entry = (name, title, run) => {
        const id = `unabridged.${name.replace(" ", ".")}`
        return { id, title, group: "Context", slash: { name, arguments: true }, run }
      }
      // Choosing one of these only fills in the prompt, which then runs as the first entry.
      const completions = offered.map(({ name, description }) => entry(`${ctx} ${name}`, description, () => view.run(name)))
      return { mode: "global", commands: [{ ...entry(ctx, ABOUT, view.run), palette: true }, ...completions] }
    }
    host.ui.slot({ append: "prompt.footer.status", render: view.statusLine })
    host.ui.slot({ append: "app", render: () => (host.keymap.layer(layer), null) })
    return view.stop
  },
}
