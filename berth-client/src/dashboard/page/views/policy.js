// The policy in force, with its defaults filled in.

/** @import { Policy, Project, Scene } from "../types.js" */
import { h } from "../dom.js";
import { matcher } from "../model.js";
import { card, facts } from "../parts.js";
import { abbreviate, count } from "../words.js";

/** @param {(string | number)[]} values */
function tags(values) {
  return values.length > 0 && h("span.tags", {}, values.map((value) => h("code", {}, value)));
}

/**
 * @param {Record<string, string | number>} table
 * @param {string} sign
 */
function pairs(table, sign) {
  const entries = Object.entries(table).toSorted((a, b) => Number(a[1]) - Number(b[1]) || 0);
  return tags(entries.map(([name, value]) => `${name} ${sign} ${value}`));
}

/** @param {Scene} scene */
export function policyView(scene) {
  const { policy } = scene.model;
  const matches = matcher(scene.route.query);
  const stacks = Object.entries(policy.shared).map(([name, { owner, ports, note }]) => {
    const entries = facts([["Run by", owner], ["Ports", pairs(ports, "=")], ["Note", note]]);
    return card(name, "shared stack", entries);
  });
  const cards = [
    card("Pools", null, facts([
      ["Dynamic", tags([policy.dynamic])],
      ["Overflow", tags([policy.overflow])],
      ["Leases last", count(policy.ttlHours, "hour")],
      ["Throwaway", tags(policy.throwaway)],
    ])),
    card("Never allocated", null, facts([
      ["Ranges", tags(policy.reservedRanges)],
      ["Ports", tags(policy.reservedPorts)],
      ["Well known", tags(policy.lint)],
    ])),
    card("Settings", null, facts([
      ["Names", policy.namesProvider],
      ["Ignored", tags(policy.ignoreProcesses)],
      ["Daemon", `berthd ${scene.model.report.version}`],
    ])),
    ...policy.projects.map((project) => projectCard(scene, project)),
    ...stacks,
  ];
  const path = abbreviate(policy.path, scene.model);
  const source = policy.exists ? path : `defaults, until ${path} exists`;
  return h("div.stack", {},
    card("Numbering", policy.error ? `the last good version of ${path}` : source, formula(policy)),
    h("div.cards", {}, cards.filter((it) => matches(it.textContent))),
  );
}

/** @param {Policy} policy */
function formula({ base, projectMax, worktreeMax, roles }) {
  /** @type {[string, string][]} */
  const terms = [
    [`${base}`, "base"],
    ["1000 × P", `project, up to ${projectMax}`],
    ["100 × W", `worktree, up to ${worktreeMax}`],
    ["R", "role"],
  ];
  const drawn = terms.map(([term, name]) => h("span", {}, h("b", {}, term), h("small", {}, name)));
  return h("div.formula", {}, h("div.terms", {}, drawn), pairs(roles, "="));
}

/**
 * @param {Scene} scene
 * @param {Project} project
 */
function projectCard({ model }, { name, P, block, path, declared, extras, apps, env, note }) {
  return card(name, P === null ? "project without a number" : `project ${P}`, facts([
    ["Ports", block ? tags([`${block}-${block + 999}`]) : "from the overflow pool"],
    ["Path", abbreviate(path, model)],
    ["Declared", tags(declared)],
    ["Extras", pairs(extras, "=")],
    ["Apps", pairs(apps, "→")],
    ["Variables", pairs(env, "=")],
    ["Note", note],
  ]));
}
