// Written by `berth hooks install --agent opencode`, which replaces this file.
//
// It passes OpenCode's events to berth's hooks. Where berth is not installed, it does nothing.

import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { resolve } from "node:path";

/** @typedef {{ context?: string, variables?: Record<string, string | null> }} Reply */

/** berth keeps this link to its native program, which starts faster than a launcher on PATH. */
const native = resolve(process.env.BERTH_STATE_DIR || `${homedir()}/.local/state/berth`, "bin/berth");

/**
 * @param {"context" | "tool-hook"} entryPoint
 * @param {Record<string, unknown>} event
 * @returns {Promise<Reply | undefined>} undefined if berth could not be run
 */
function tell(entryPoint, event) {
  return new Promise((settle) => {
    const program = existsSync(native) ? native : "berth";
    const args = [entryPoint, "--agent", "opencode"];
    const hook = execFile(program, args, { timeout: 5000 }, (error, stdout) => {
      try {
        settle(error ? undefined : JSON.parse(stdout || "{}"));
      } catch {
        settle(undefined);
      }
    });
    hook.stdin?.on("error", () => {}).end(JSON.stringify(event));
  });
}

/** @param {{ directory: string }} project */
export const Berth = async ({ directory }) => {
  /** @type {Map<string | undefined, Promise<Reply | undefined>>} */
  const briefings = new Map();

  return {
    /** @param {{ mcp?: Record<string, unknown> }} config */
    async config(config) {
      if (await tell("tool-hook", {})) {
        config.mcp = { berth: { type: "local", command: ["berth", "mcp"] }, ...config.mcp };
      }
    },

    /**
     * @param {{ sessionID?: string }} input
     * @param {{ system: string[] }} output
     */
    async "experimental.chat.system.transform"({ sessionID }, output) {
      const start = { hook_event_name: "session.start", session_id: sessionID, cwd: directory };
      if (!briefings.has(sessionID)) briefings.set(sessionID, tell("context", start));
      const briefing = (await briefings.get(sessionID))?.context;
      if (briefing) output.system.push(briefing);
    },

    /**
     * @param {{ cwd: string }} input
     * @param {{ env: Record<string, string | undefined> }} output
     */
    async "shell.env"({ cwd }, output) {
      const reply = await tell("tool-hook", { hook_event_name: "shell.env", cwd });
      for (const [name, value] of Object.entries(reply?.variables ?? {})) {
        output.env[name] = value ?? undefined;
      }
    },

    /**
     * @param {{ tool: string, args?: { command?: string, workdir?: string } }} input
     * @param {{ output: string }} output
     */
    async "tool.execute.after"({ tool, args }, output) {
      if (tool !== "bash") return;
      const reply = await tell("tool-hook", {
        hook_event_name: "tool.execute.after",
        cwd: resolve(directory, args?.workdir ?? "."),
        tool_input: args,
        tool_response: output.output,
      });
      if (reply?.context) output.output += `\n\n${reply.context}`;
    },
  };
};
