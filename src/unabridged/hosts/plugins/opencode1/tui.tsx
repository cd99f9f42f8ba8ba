// OpenCode 1: /ctx and the status line.
import { onCleanup } from "solid-js"
import { control, slashCommands } from "../control.js"
import { connect } from "../opencode/view.tsx"

export default {
  id: "unabridged.1.tui",
  // Version 2 takes over the list of plugins in tui.json, and calls this.
  setup() {},
  async tui(api) {
    const view = connect({
      session: () => api.route.current.params?.sessionID,
      colours: () => ({ text: api.theme.current.text, muted: api.theme.current.textMuted }),
      toast: api.ui.toast,
      renderer: api.renderer,
      models() {
        const reply = api.state.session.messages(api.route.current.params?.sessionID).findLast(({ providerID }) => providerID)
        return Object.keys(api.state.provider.find(({ id }) => id === reply?.providerID)?.models ?? {})
      },
      choose: (title, labels) =>
        new Promise((done) => {
          const onSelect = ({ value }) => (done(value), api.ui.dialog.clear())
          const options = labels.map((label) => ({ title: label, value: label }))
          api.ui.dialog.replace(() => api.ui.DialogSelect({ title, options, onSelect }), () => done())
        }),
      bind: (keys) => onCleanup(api.keymap.registerLayer({ priority: 1000, bindings: keys.map(([key, cmd]) => ({ key, cmd })) })),
      dialog(render) {
        api.ui.dialog.replace(render)
        api.ui.dialog.setSize("xlarge")
      },
    })
    api.lifecycle.onDispose(view.stop)
    api.slots.register({ slots: { home_prompt_right: view.statusLine, session_prompt_right: view.statusLine } })

    const offered = await control("commands")
    const slashes = slashCommands(offered, (await api.client.command.list()).data)
    if (!slashes.length) return
    const ctx = slashes[0].name
    const editor = () => api.renderer.currentFocusedEditor
    const entry = (slashName, desc, run) => {
      const name = `unabridged.${slashName.replace(" ", ".")}`
      return { namespace: "palette", category: "Context", name, title: `/${slashName}`, slashName, desc, run }
    }
    const complete = (text) => {
      api.ui.dialog.clear()
      api.client.tui.appendPrompt({ text })
    }
    // A terminal plugin's commands take no arguments, and the server's always lead to a model turn.
    // So the line is taken from the prompt as it is submitted; `false` passes the key on.
    const submit = () => {
      const [, name, typed] = editor()?.plainText?.match(/^\/(\S+)\s(.*)/s) ?? []
      const slash = slashes.find((each) => each.name === name)
      if (api.ui.dialog.open || !slash) return false
      editor().clear()
      view.run(`${slash.line} ${typed}`.trim())
    }
    api.keymap.registerLayer({
      priority: 1000,
      bindings: ["input.submit", "prompt.submit"].flatMap((name) => api.tuiConfig.keybinds.get(name)).map(({ key }) => ({ key, cmd: submit })),
      commands: [
        ...slashes.map(({ name, line, description }) => entry(name, description, () => view.run(line))),
        ...offered.commands.map(({ name, description }) => entry(`${ctx} ${name}`, description, () => complete(`/${ctx} ${name} `))),
      ],
    })
  },
}
