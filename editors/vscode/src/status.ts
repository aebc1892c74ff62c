// What the status bar says. `$(name)` is an icon there, so its text holds only roles and numbers.

import { type Checkout, needsAttention } from "./model";
import type { Folder, State } from "./watcher";
import { count, dotted, lines, summary, title } from "./words";

/** More than this many servers would push other items out of the bar. */
const MOST_SERVERS = 4;

export interface Status {
  text: string;
  tooltip: string;
  isWarning: boolean;
}

export const UNKNOWN: Record<Exclude<State["kind"], "live">, Status> = {
  missing: {
    text: "$(circle-slash) berth: not installed",
    tooltip: "berth is not on this editor's PATH. Install it as its README says.",
    isWarning: false,
  },
  stopped: {
    text: "$(circle-slash) berth: not running",
    tooltip: "berth's daemon is not running. Any berth command starts it, and so does the berth view.",
    isWarning: false,
  },
  silent: {
    text: "$(warning) berth: not answering",
    tooltip: "berth's daemon is not answering. Run `berth doctor` to find out why.",
    isWarning: true,
  },
};

export function statusOf(folder: Folder, checkout: Checkout | undefined): Status {
  if (!folder.exported) {
    return { text: "$(warning) berth: no ports", tooltip: folder.refusal, isWarning: true };
  }
  if (!checkout) {
    const tooltip = "This folder has no ports. `berth project add` registers its repository.";
    return { text: "$(plug) berth: not registered", tooltip, isWarning: false };
  }
  const servers = checkout.entries.filter((entry) => entry.kind === "server").map(title);
  const more = servers.length > MOST_SERVERS ? ` +${servers.length - MOST_SERVERS}` : "";
  const problems = checkout.entries.filter(needsAttention).length;
  const warning = problems > 0 ? ` $(warning) ${count(problems, "problem")}` : "";
  return {
    text: `$(plug) ${servers.slice(0, MOST_SERVERS).join(" ") || "no servers"}${more}${warning}`,
    tooltip: lines(
      dotted("berth", checkout.project, checkout.name),
      ...checkout.entries.map((entry) => dotted(title(entry), summary(entry))),
    ),
    isWarning: problems > 0,
  };
}
