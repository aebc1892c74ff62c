// The ports that need attention, most urgent first.

/** @import { Scene } from "../types.js" */
import { h } from "../dom.js";
import { isNarrowed, urgency } from "../model/filters.js";
import { badge, card, command } from "../parts.js";
import { belonging, complaint, count, standing, whereabouts } from "../words.js";

const MOST_SHOWN = 4;

/**
 * It gives way to a search or a filter, whose results should come first.
 * @param {Scene} scene
 */
export function attention(scene) {
  const { model, route } = scene;
  const flagged = [...model.ports.values()].filter((port) => port.attention);
  if (isNarrowed(scene) || flagged.length === 0) return null;
  const first = flagged.toSorted((a, b) => urgency(a) - urgency(b)).slice(0, MOST_SHOWN);
  const items = first.map((port) => {
    const [server] = port.servers;
    const attributes = { "data-port": port.port, "aria-current": route.port === port.port };
    return h("button.flagged", attributes,
      h("b", {}, port.port),
      badge(standing(port)),
      h("span.where", {}, port.home || !server ? belonging(port) : whereabouts(server, model)),
      h("span.why", {}, complaint(port, model)),
    );
  });
  const left = flagged.filter((port) => port.leftBehind).length;
  const all = h("a", { href: "#ports?state=attention" }, `See all ${flagged.length}`);
  return card("Needs attention", flagged.length > first.length ? all : count(flagged.length, "port"),
    h("div.flags", { "data-row": true }, items),
    left > 1 && h("div.sweep", {},
      `${count(left, "server")} outlived their agent or their checkout. This stops them all:`,
      command("berth free --left-behind"),
    ),
  );
}
