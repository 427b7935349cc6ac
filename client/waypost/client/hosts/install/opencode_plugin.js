// Written by `waypost setup`, which overwrites changes. This plugin tells each shell call which conversation
// and subagent it belongs to, and briefs each on unfinished work. Without Waypost it adds no briefing.
import { execFile } from "node:child_process"

export const Waypost = async ({ client, directory }) => {
  const lineages = new Map()
  const briefings = new Map()

  const remembered = (cache, id, make) => {
    if (!cache.has(id)) cache.set(id, make())
    return cache.get(id)
  }

  // The conversation's id, then that of each subagent down to this session.
  const lineage = (id) =>
    remembered(lineages, id, async () => {
      const session = await client.session.get({ path: { id } }).catch(() => null)
      const parent = session?.data?.parentID
      return parent ? [...(await lineage(parent)), id] : [id]
    })

  const briefing = async (id) => {
    const [conversation, ...agents] = await lineage(id)
    const event = { hook_event_name: "SessionStart", session_id: conversation, agent_id: agents.join("/"), cwd: directory }
    const reply = await new Promise((resolve) => {
      const hook = execFile("waypost", ["hook", "--host", "opencode"], { cwd: directory }, (error, stdout) =>
        resolve(error ? "" : stdout),
      )
      hook.stdin?.on("error", () => {}).end(JSON.stringify(event))
    })
    return reply && JSON.parse(reply).hookSpecificOutput.additionalContext
  }

  return {
    "shell.env": async ({ sessionID }, output) => {
      if (sessionID) output.env.WAYPOST_OPENCODE_ID = (await lineage(sessionID)).join("/")
    },
    // The text stays the same until a compaction, since each change to the system prompt voids the prompt cache.
    "experimental.chat.system.transform": async ({ sessionID }, output) => {
      const text = sessionID && (await remembered(briefings, sessionID, () => briefing(sessionID).catch(() => "")))
      if (text) output.system.push(text)
    },
    event: async ({ event }) => {
      if (event.type === "session.compacted") briefings.delete(event.properties.sessionID)
    },
  }
}
