// The policy in force, with its defaults filled in, and what `berth doctor` finds.

/** @import { Finding, Model, Project, Scene, View } from "../types.js" */
import { h } from "../dom.js";
import { textOf } from "../model/search.js";
import { card, facts, prose } from "../parts.js";
import { abbreviate, capitalised, count } from "../words.js";

/**
 * @typedef {object} Section
 * @property {string} title
 * @property {string} remark
 * @property {[name: string, value: string | string[] | null][]} rows A list is drawn as tags.
 */

/** @type {View} */
export const policy = {
  count: (scene) => select(scene).sections.length + select(scene).problems.length,
  draw(scene) {
    const { findings, route } = scene;
    const { sections, problems, hidden } = select(scene);
    const clear = h("button.inline", { "data-action": "clear" }, "Show all");
    const verdict = { loading: "Checking…", failed: "It cannot run just now." };
    return h("div.stack", {},
      hidden > 0 && h("p.remark.hiding", {}, `The search hides ${count(hidden, "part")} of this page. `, clear),
      (problems.length > 0 || !route.query.trim()) && card("Health", "what berth doctor finds",
        problems.length > 0
          ? h("ul.findings", {}, problems.map(finding))
          : h("p.quiet", {}, typeof findings === "string" ? verdict[findings] : "berth is in order."),
      ),
      h("div.cards", {}, sections.map(sectionCard)),
    );
  },
};

/** @param {Scene} scene */
function select({ model, findings, matches }) {
  const all = sectionsOf(model);
  const wrong = typeof findings === "string" ? [] : findings.filter((it) => it.status === "warn" || it.status === "fail");
  const sections = all.filter((it) => matches({ text: textOf(it.title, it.remark, it.rows.filter(isFilled)) }));
  const problems = wrong.filter((it) => matches({ text: textOf("health doctor", Object.values(it)) }));
  return { sections, problems, hidden: all.length + wrong.length - sections.length - problems.length };
}

/** @param {Section["rows"][number]} row */
function isFilled([, value]) {
  return value !== null && value.length > 0;
}

/** @param {Finding} it */
function finding({ check, status, message, fix }) {
  return h("li", {},
    h("span.badge.shape", { "data-state": status === "fail" ? "conflict" : "drift" }, check),
    h("p", {}, prose(capitalised(message))),
    fix && h("p.remark", {}, prose(fix)),
  );
}

/** @param {Section} section */
function sectionCard({ title, remark, rows }) {
  const drawn = card(title, remark, facts(rows.filter(isFilled).map(([name, value]) => {
    return [name, Array.isArray(value) ? h("span.tags", {}, value.map((it) => h("code", {}, it))) : value];
  })));
  drawn.dataset.key = `${title} ${remark}`;
  return drawn;
}

/**
 * @param {Record<string, string | number>} table
 * @param {string} sign
 */
function pairs(table, sign) {
  const entries = Object.entries(table).toSorted((a, b) => Number(a[1]) - Number(b[1]) || 0);
  return entries.map(([name, value]) => `${name} ${sign} ${value}`);
}

/**
 * @param {Model} model
 * @returns {Section[]}
 */
function sectionsOf(model) {
  const { policy: it, projects, systemActors, trustedRooms } = model.settings;
  const path = abbreviate(it.path, model);
  const source = it.exists ? path : `defaults, until ${path} exists`;
  /** @type {Section[]} */
  const stacks = Object.entries(it.shared).map(([title, { owner, ports, note }]) => {
    return { title, remark: "shared stack", rows: [["Run by", owner], ["Ports", pairs(ports, "=")], ["Note", note]] };
  });
  return [
    { title: "Numbering", remark: "", rows: [
      ["Port", `${it.base} + 1000 × project + 100 × worktree + role`],
      ["Up to", `project ${it.projectMax} and worktree ${it.worktreeMax}`],
      ["Roles", pairs(it.roles, "=")],
    ] },
    { title: "Pools", remark: "", rows: [
      ["Dynamic", [it.dynamic]],
      ["Overflow", [it.overflow]],
      ["Claims last", count(it.ttlHours, "hour")],
      ["Throwaway", it.throwaway],
    ] },
    { title: "Never allocated", remark: "", rows: [
      ["Ranges", it.reservedRanges],
      ["Ports", it.reservedPorts.length > 0 ? it.reservedPorts.map(String) : "none"],
      ["Well known", it.lint.map(String)],
    ] },
    { title: "Settings", remark: "", rows: [
      ["File", it.error ? `the last good version of ${path}` : source],
      ["Names", it.namesProvider],
      ["Ignored", it.ignoreProcesses],
      ["Daemon", `berthd ${model.report.version}`],
    ] },
    { title: "Actors", remark: "who may use berth from a chat", rows: [
      ["System", systemActors.length > 0 ? systemActors : "nobody"],
      ["Trusted rooms", trustedRooms.length > 0 ? trustedRooms : "none"],
    ] },
    ...projects.map((project) => projectSection(project, model)),
    ...stacks,
  ];
}

/**
 * @param {Project} project
 * @param {Model} model
 * @returns {Section}
 */
function projectSection({ name, P, block, path, declared, extras, apps, env, isolate, usual, note }, model) {
  return { title: name, remark: P === null ? "project without a number" : `project ${P}`, rows: [
    ["Ports", block ? [`${block}-${block + 999}`] : "from the overflow pool"],
    ["Path", path && abbreviate(path, model)],
    ["Isolated", isolate ? "yes" : null],
    ["Hardcoded ports", pairs(usual, "→")],
    ["Declared", declared.map(String)],
    ["Extras", pairs(extras, "=")],
    ["Apps", pairs(apps, "→")],
    ["Variables", pairs(env, "=")],
    ["Note", note],
  ] };
}
