// One checkout in the drawer: where it is, what runs there, its data, its ports and its history.

/** @import { Command, Place, Scene } from "../types.js" */
import { h } from "../dom.js";
import { problemsOf } from "../model/index.js";
import { agentLine, ago, command, facts, openLink, portButton, prose, section, serverChip, tag } from "../parts.js";
import { dotted, ownerName, size, typed, urlOf } from "../words.js";
import { timeline } from "./activity.js";
import { problem } from "./checkouts.js";
import { focusCommand, focusLines } from "./routing.js";

const ENGINES = { postgres: "Postgres", redis: "Redis", mysql: "MySQL", mongodb: "MongoDB" };
const DISPLACED = "Its whole repository is gone from here. If it was moved, `berth env` in its new place finds it again.";

/**
 * @param {Scene} scene
 * @param {Place} place
 */
export function checkoutSections(scene, place) {
  const { model } = scene;
  const opened = model.opened?.id === place.id ? model.opened : null;
  const routing = place.removed ? null : model.routing.find((it) => it.project === place.project);
  const commands = (opened?.commands ?? place.commands).map((it) => commandEntry(scene, it));
  const problems = problemsOf(place).map((port) => problem(scene, place, port));
  const servers = place.servers.map((server) => {
    const url = urlOf(server);
    const { tool, sessionId, adopted } = server.holder;
    return h("div.route", { "data-key": server.port.port },
      serverChip(scene, server),
      url && openLink(url, url),
      tool && h("small", {}, `${adopted ? "adopted" : "started"} by ${ownerName(tool, sessionId, model)}`),
    );
  });
  const roles = place.roles.map(({ port, env }) => portButton(scene, port, env));
  return [
    place.displaced && h("p.remark", {}, prose(DISPLACED)),
    problems.length > 0 && section("Needs attention", problems),
    section("Servers", servers.length > 0 ? servers : h("p.remark", {}, "None is running.")),
    routing && section("Hardcoded ports", focusLines(scene, routing, false)),
    ...commandsFor(scene, place).map(([text, line]) => section(text, command(line))),
    commands.length > 0 && section("Commands", commands),
    place.databases.length > 0 && section("Data", dataFacts(place, opened?.dataBytes)),
    place.agents.length > 0 && section("Agents", h("div.agents", {}, place.agents.map(agentLine))),
    roles.length > 0 && section("Its ports", h("div.chips.roles", {}, roles)),
    section("History", timeline(scene, (entry) => entry.checkoutId === place.id)),
  ];
}

/**
 * A command, whose it is, and the end of its log.
 * @param {Scene} scene
 * @param {Command} it
 */
function commandEntry({ model }, { name, pid, owner, started, leftBehind, ports, log }) {
  const lines = model.logs[log ?? ""];
  const role = pid !== null && (ports.length > 0 ? `on ${ports.join(", ")}` : "no port");
  return h("div.run", { "data-key": log ?? pid },
    h("div.named", {}, h("b", {}, name), pid === null && tag("ended"), leftBehind && tag("left behind")),
    h("p.remark", {}, dotted(role, ownerName(owner.tool, owner.session_id, model)), " · ", ago(started)),
    lines && lines.length > 0 && h("pre.output", {}, lines.join("\n")),
  );
}

/**
 * @param {Place} place
 * @param {number | undefined} bytes
 */
function dataFacts({ main, databases }, bytes) {
  const machines = main ? "the machine's own" : "shared with the main checkout";
  /** @type {[string, string][]} */
  const rows = databases.map(({ engine, port, own }) => [ENGINES[engine], `${port} · ${own ? "its own copy" : machines}`]);
  const room = bytes ? size(bytes) : bytes === 0 && databases.some((it) => it.own) && "nothing until it first connects";
  return facts([...rows, ["On disk", room]]);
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
    return status === "tombstone" ? [["Free its ports", prune]] : [];
  }
  /** @type {[string, string][]} */
  const commands = [["Go there", `cd ${typed(root, model)}`]];
  if (!inFocus && model.routing.some((it) => it.project === project)) {
    commands.unshift(["Make browsers reach it", focusCommand(root, model)]);
  }
  if (!status) commands.push(["Give it ports", `berth ${project ? "env" : "project add"} --cwd ${typed(root, model)}`]);
  return commands;
}
