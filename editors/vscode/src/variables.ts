// How a checkout's variables go into an editor that can replace or extend one, but not remove it.

/** Each variable's new value, or null to remove it, as `berth env --changes` prints them. */
export type Changes = Record<string, string | null>;

export interface Mutation {
  how: "replace" | "prepend" | "append";
  name: string;
  value: string;
}

/** Lists what berth has set. `berth run` and the shell hook remove all that it names. */
const EXPORTS = "BERTH_EXPORTS";
/** The separator of each variable that berth puts an entry of its own in front of. */
const LISTS: Record<string, string> = { PATH: ":", PYTHONPATH: ":", NODE_OPTIONS: " ", RUBYOPT: " " };

/** What takes another checkout's variables out of `environment` while berth cannot be asked. */
export function withoutInherited(environment: NodeJS.ProcessEnv): Changes {
  const inherited = listed(environment[EXPORTS]).filter((name) => !(name in LISTS));
  return Object.fromEntries(inherited.map((name) => [name, null]));
}

export function mutations(changes: Changes, environment: NodeJS.ProcessEnv): Mutation[] {
  const values = Object.entries(changes).map(([name, value]): [string, string] => [name, value ?? ""]);
  const wanted = Object.fromEntries(values);
  // What cannot be removed is emptied, and stays on the list for those who can remove it.
  const emptied = listed(environment[EXPORTS]).filter((name) => changes[name] === null);
  if (emptied.length > 0 && EXPORTS in changes) {
    wanted[EXPORTS] = [...listed(changes[EXPORTS]), ...emptied].join(" ");
  }
  return Object.entries(wanted).map(([name, value]) => mutation(name, value, environment[name]));
}

/** A terminal's list may hold more than ours, so berth's entry is put in front where it can be. */
function mutation(name: string, value: string, current: string | undefined): Mutation {
  // The editor hides this variable from extensions, so a terminal may have one that we cannot see.
  if (name === "LD_PRELOAD" && value) return { how: "append", name, value: `:${value.split(":").pop()}` };
  const separator = LISTS[name];
  if (separator && current && value.endsWith(separator + current)) {
    return { how: "prepend", name, value: value.slice(0, -current.length) };
  }
  // A space at the end does no harm, but a colon would add the current directory to a path.
  if (separator === " " && value && !current) return { how: "prepend", name, value: `${value} ` };
  return { how: "replace", name, value };
}

/** The arguments with which `env` makes these changes. */
export function envWords(changes: Changes): string[] {
  const entries = Object.entries(changes);
  const removals = entries.flatMap(([name, value]) => (value === null ? ["-u", name] : []));
  return [...removals, ...entries.flatMap(([name, value]) => (value === null ? [] : `${name}=${value}`))];
}

function listed(names: string | null | undefined): string[] {
  return names?.match(/\w+/g) ?? [];
}
