// One checkout in the drawer: where it is, what runs there, its ports and its history.

/** @import { Place, Scene } from "../types.js" */
import { h } from "../dom.js";
import { problemsOf } from "../model/index.js";
import { agentLine, command, openLink, portButton, section, serverChip } from "../parts.js";
import { typed, urlOf } from "../words.js";
import { timeline } from "./activity.js";
import { problem } from "./checkouts.js";

/**
 * @param {Scene} scene
 * @param {Place} place
 */
export function checkoutSections(scene, place) {
  const problems = problemsOf(place).map((port) => problem(scene, place, port));
  const servers = place.servers.map((server) => {
    const url = urlOf(server);
    return h("div.route", { "data-key": server.port.port }, serverChip(scene, server), url && openLink(url, url));
  });
  const roles = place.roles.map(({ port, env }) => portButton(scene, port, env));
  return [
    ...commandsFor(scene, place).map(([text, line]) => section(text, command(line))),
    problems.length > 0 && section("Needs attention", problems),
    section("Servers", servers.length > 0 ? servers : h("p.remark", {}, "None is running.")),
    place.agents.length > 0 && section("Agents", h("div.agents", {}, place.agents.map(agentLine))),
    roles.length > 0 && section("Its ports", h("div.chips.roles", {}, roles)),
    section("History", timeline(scene, (entry) => entry.place?.key === place.key)),
  ];
}

/**
 * What a person may want to do with a checkout, as commands that work from any directory.
 * @param {Scene} scene
 * @param {Place} place
 * @returns {[string, string][]}
 */
function commandsFor({ model }, { root, project, status, slot, removed, inFocus }) {
  if (removed) {
    const prune = `berth worktrees prune --project ${project}${slot === null ? "" : ` --w ${slot}`}`;
    return status === "tombstone" ? [["Give its slot back", prune]] : [];
  }
  /** @type {[string, string][]} */
  const commands = [["Go there", `cd ${typed(root, model)}`]];
  if (!inFocus && model.routing.some((it) => it.project === project)) {
    commands.push(["Show it in the browser", `berth focus ${typed(root, model)}`]);
  }
  if (!status) commands.push(["Give it ports", `berth ${project ? "env" : "project add"} --cwd ${typed(root, model)}`]);
  return commands;
}
