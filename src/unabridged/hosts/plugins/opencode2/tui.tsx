// OpenCode 2: /ctx and the status line.
import { control, slashCommands } from "../control.js"
import { connect } from "../opencode/view.tsx"

export default {
  id: "unabridged.tui",
  async setup(host) {
    const view = connect({
      session: () => host.ui.router.current().sessionID,
      colours: () => ({ text: host.theme.text.base, muted: host.theme.text.muted }),
      toast: host.ui.toast.show,
      renderer: host.renderer,
      models: () =>
        (host.data.location.model.list(host.location) ?? [])
          .filter(({ providerID }) => providerID === host.ui.model.current()?.providerID)
          .map(({ id }) => id),
      choose: (title, labels) => host.ui.dialog.select({ title, options: labels.map((label) => ({ title: label, value: label })) }),
      bind: (keys) => host.keymap.layer(() => ({ mode: "modal", priority: 1000, commands: keys.map(([bind, run]) => ({ bind, run })) })),
      dialog(render) {
        host.ui.dialog.show(render)
        host.ui.dialog.set({ size: "xlarge", centered: true })
      },
    })
    const offered = await control("commands")
    const layer = () => {
      const slashes = slashCommands(offered, host.data.location.command.list(host.location))
      const entry = (name, title, run) => {
        const id = `unabridged.${name.replace(" ", ".")}`
        return { id, title, group: "Context", slash: { name, arguments: true }, run }
      }
      // Choosing one of these only fills in the prompt, which then runs as the first entry.
      const completions = offered.commands.map(({ name, description }) => entry(`${slashes[0].name} ${name}`, description, () => view.run(name)))
      const commands = slashes.map(({ name, line, description }) => ({
        ...entry(name, description, (typed = "") => view.run(`${line} ${typed}`.trim())),
        palette: true,
      }))
      return { mode: "global", commands: [...commands, ...completions] }
    }
    host.ui.slot({ append: "prompt.footer.status", render: view.statusLine })
    if (offered.commands) host.ui.slot({ append: "app", render: () => (host.keymap.layer(layer), null) })
    return view.stop
  },
}
