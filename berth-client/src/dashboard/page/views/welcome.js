// A new user's first steps.

/** @import { Model } from "../types.js" */
import { h } from "../dom.js";
import { command, emptyState } from "../parts.js";

/** @type {[text: string, line: string, isDone: (model: Model) => boolean][]} */
const STEPS = [
  ["In a repository, register it", "berth project add", (it) => it.settings.projects.length > 0],
  ["Start a server on that checkout's own port", "berth run -- npm run dev", (it) => it.places.some((place) => place.project && place.servers.length > 0)],
  ["Let your agents learn their ports", "berth hooks install", (it) => it.agents.length > 0],
];

/**
 * The steps that are left. Once a tab has shown the first, it shows each until that is done.
 * @param {Model} model
 */
export function welcome(model) {
  const isEmpty = model.settings.projects.length === 0;
  if (isEmpty) for (const [, line] of STEPS) sessionStorage.setItem(line, "to do");
  else for (const [, line, isDone] of STEPS) if (isDone(model)) sessionStorage.removeItem(line);
  const left = STEPS.filter(([, line]) => sessionStorage.getItem(line));
  return left.length > 0 && emptyState(
    isEmpty ? "No projects yet" : "Next steps",
    "Each project gets a thousand ports, and each of its worktrees a hundred. They appear here as you go.",
    h("ol.steps", {}, left.map(([text, line]) => h("li", {}, text, command(line)))),
  );
}
