// The map: a row per project, and in it a cell per worktree and role.

/** @import { Group } from "../model.js" */
/** @import { PortRecord, Scene, Worktree } from "../types.js" */
import { h } from "../dom.js";
import { arrange, isRemoved, urgency } from "../model.js";
import {
  badge, card, command, emptyState, isNarrowed, noMatch, portButton, portList,
} from "../parts.js";
import {
  abbreviate, checkoutName, complaint, count, dotted, place, processName, purpose,
} from "../words.js";
import { timeline } from "./activity.js";

const ATTENTION_SHOWN = 8;
const EVENTS_SHOWN = 6;

/** @param {Scene} scene */
export function mapView(scene) {
  const { model, shown } = scene;
  const { groups, shared, others } = arrange(model, shown);
  const roles = Object.entries(model.policy.roles).toSorted((a, b) => a[1] - b[1]).map(([it]) => it);
  const projects = isNarrowed(scene) ? groups.flatMap(withoutBlanks) : groups;
  const stacks = [...Map.groupBy(shared, (record) => record.stack ?? "")];
  const map = h("div.map", {},
    isNarrowed(scene) ? shown.length === 0 && noMatch() : groups.length === 0 && welcome(),
    projects.map((group) => project(scene, group, roles)),
    stacks.length > 0 && card("Shared", "one stack for every project",
      stacks.map(([name, records]) => looseRow(scene, name, records))),
    others.length > 0 && card("Other ports", "outside every project's ports",
      h("div.row", { "data-row": true }, portList(scene, others, occupant))),
  );
  const recent = model.history.slice(-EVENTS_SHOWN);
  return h("div.overview", {},
    h("div.urgent", {}, attention(scene)),
    map,
    h("div.recent", {},
      recent.length > 0 && card("Recent activity", null, timeline(recent, { withPorts: true }))),
  );
}

/**
 * @param {Group} group
 * @returns {Group[]}
 */
function withoutBlanks(group) {
  const checkouts = group.checkouts.filter(({ records }) => records.length > 0);
  return checkouts.length + group.loose.length > 0 ? [{ ...group, checkouts }] : [];
}

/** @param {PortRecord} record */
function occupant(record) {
  return record.live ? processName(record.live) : purpose(record);
}

/** @param {PortRecord} record */
function chipLabel(record) {
  return record.role ?? dotted(purpose(record), record.live && processName(record.live));
}

/**
 * @param {Scene} scene
 * @param {Group} group
 * @param {string[]} roles
 */
function project(scene, { name, project: entry, checkouts, loose }, roles) {
  const block = entry?.block ? `${entry.block}–${entry.block + 999}` : "overflow ports";
  const columns = h("div.row.columns", { "aria-hidden": "true" },
    h("span", {}, count(checkouts.length, "checkout")),
    h("div.cells", {}, roles.map((role) => h("span", { title: role }, role))),
  );
  return card(name, dotted(entry ? block : "not registered", abbreviate(entry?.path, scene.model)),
    checkouts.length > 0 && columns,
    checkouts.map(({ worktree, records }) => checkoutRow(scene, worktree, records, roles)),
    loose.length > 0 && looseRow(scene, "project-wide", loose),
    checkouts.length + loose.length === 0 &&
      h("p.quiet", {}, "No checkout has ports yet. ", h("code", {}, "berth env"), " in one gives it some."),
  );
}

/**
 * @param {Scene} scene
 * @param {Worktree} worktree
 * @param {PortRecord[]} records
 * @param {string[]} roles
 */
function checkoutRow(scene, worktree, records, roles) {
  const ports = new Map(worktree.ports.map(({ role, port }) => [role, port]));
  const unplaced = new Map(records.map((record) => [record.port, record]));
  const name = worktree.branch ?? checkoutName(worktree.worktree, scene.model);
  const cells = roles.map((role) => {
    const port = ports.get(role);
    if (port === undefined) return h("span.gap");
    const isShown = unplaced.delete(port) || !(isNarrowed(scene) || scene.model.records.has(port));
    if (!isShown) return h("span.gap");
    const cell = portButton(scene, port, role);
    cell.ariaLabel = `${port}, ${name} ${role}, ${cell.dataset.state}`;
    return cell;
  });
  const slot = worktree.W === null ? "Overflow: no slot" : `Slot ${worktree.W}`;
  return h("div.row", { "data-row": true },
    h("div.checkout", { title: abbreviate(worktree.worktree, scene.model) },
      h("span.slot", { title: slot }, worktree.W ?? "+"),
      h(isRemoved(worktree) ? "s.name" : "span.name", {}, name),
      isRemoved(worktree) && h("span.tag", {}, "removed"),
    ),
    h("div.cells", {}, cells),
    unplaced.size > 0 && portList(scene, [...unplaced.values()], chipLabel),
  );
}

/**
 * @param {Scene} scene
 * @param {string} label
 * @param {PortRecord[]} records
 */
function looseRow(scene, label, records) {
  const name = h("div.checkout.loose", {}, h("span.name", {}, label));
  return h("div.row", { "data-row": true }, name, portList(scene, records, chipLabel));
}

/** @param {Scene} scene */
function attention({ model, route }) {
  const flagged = model.report.ports.filter((record) => record.attention);
  if (flagged.length === 0) {
    return h("section.card.calm.shape", { "data-state": "ok" }, "Nothing needs attention");
  }
  const first = flagged.toSorted((a, b) => urgency(a) - urgency(b)).slice(0, ATTENTION_SHOWN);
  const items = first.map((record) => {
    const { port, state } = record;
    const attributes = { "data-port": port, "data-row": true, "aria-current": route.port === port };
    return h("button.flagged", attributes,
      h("b", {}, port),
      h("span.where", {}, place(record, model)),
      badge(state),
      h("span.why", {}, complaint(record, model)),
    );
  });
  return card("Needs attention", count(flagged.length, "port"), items,
    flagged.length > first.length &&
      h("a.more", { href: "#ports?state=attention" }, `See all ${flagged.length}`),
  );
}

function welcome() {
  /** @type {[string, string][]} */
  const steps = [
    ["In a repository, register it", "berth project add"],
    ["Start a server on that checkout's own port", "berth run -- npm run dev"],
    ["Let your agents learn their ports", "berth hooks install"],
  ];
  return emptyState(
    "No projects yet",
    "Each project gets a thousand ports, and each of its worktrees a hundred. They appear here as you go.",
    h("ol.steps", {}, steps.map(([text, line]) => h("li", {}, text, command(line)))),
  );
}
