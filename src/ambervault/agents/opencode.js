// Written by Ambervault. `amber hooks uninstall opencode` removes it.
import { spawnSync } from "node:child_process"

const [program, ...words] = COMMAND
const EVENTS = ["permission.asked", "session.idle"]

async function server({ client, directory }) {
  const parents = new Map()
  const root = (id) => (parents.has(id) ? root(parents.get(id)) : id)

  // Synchronous, so that the record is made before opencode goes on, or exits.
  function send(name, id, fields) {
    const input = JSON.stringify({ sessionID: root(id), hook_event_name: name, cwd: directory, ...fields })
    const done = spawnSync(program, words, { input, encoding: "utf8", cwd: "/", env: process.env })
    if (done.status !== 0) {
      return { deny: "Ambervault cannot record this. Reinstall it, or delete its opencode plugin." }
    }
    const answer = JSON.parse(done.stdout || "{}")
    if (answer.message) {
      client.tui.showToast({ body: { message: answer.message, variant: "warning" } }).catch(() => {})
    }
    return answer
  }

  return {
    "chat.message": async (input, output) => {
      const parts = output.parts.filter((part) => part.type === "text")
      const prompt = parts.map((part) => part.text).join("\n")
      const { notice } = send("chat.message", input.sessionID, { input, prompt })
      if (notice && parts.length) parts[parts.length - 1].text += `\n\n${notice}`
    },
    "tool.execute.before": async (input, output) => {
      const { deny } = send("tool.execute.before", input.sessionID, { input, output })
      if (deny) throw new Error(deny)
    },
    "tool.execute.after": async (input) => {
      send("tool.execute.after", input.sessionID, { input })
    },
    event: async ({ event }) => {
      const { info, part, sessionID } = event.properties ?? {}
      if (event.type === "session.created" && info.parentID) parents.set(info.id, info.parentID)
      if (EVENTS.includes(event.type) || part?.state?.status === "error") {
        send(`event.${event.type}`, sessionID ?? part.sessionID, { event })
      }
    },
  }
}

export default { id: "ambervault", server }
