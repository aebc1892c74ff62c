// Chromium, on the page at the first argument, for tests/src/browser.rs.
//
// Each line on the socket at the second argument is a step: a JSON array of a name from `steps`
// and its arguments. The answer is a line with what the step returned, or with its error.

import { execFileSync } from "node:child_process";
import { createServer } from "node:net";
import { createInterface } from "node:readline";
import axe from "axe-core";
import { chromium } from "playwright-core";

const [url, socket] = process.argv.slice(2);
const { origin } = new URL(url);
const executablePath = execFileSync("sh", ["-c", "command -v chromium"]).toString().trim();
const browser = await chromium.launch({ executablePath });
const context = await browser.newContext({ permissions: ["clipboard-read", "clipboard-write"] });
context.setDefaultTimeout(60_000);
let page = await context.newPage();

const mishaps = [];
let loads = 0;
// What the current document has written to the console.
let logged = [];
page.on("load", () => loads++);
page.on("framenavigated", () => (logged = []));
page.on("console", (it) => logged.push(it.text()));
page.on("pageerror", (error) => mishaps.push(error.message));
page.on("console", (it) => it.type() === "error" && mishaps.push(it.text()));
page.on("dialog", (it) => mishaps.push(`a dialog: ${it.message()}`) && it.dismiss());
page.on("request", (it) => it.url().startsWith(origin) || mishaps.push(`fetched ${it.url()}`));
await page.goto(url);

// Runs in the page. axe-core pauses between its rules, so a page that changed meanwhile may have been
// judged half old and half new, and is looked at again.
async function audit() {
  const options = { resultTypes: ["violations"], preload: false, rules: { "target-size": { enabled: true } } };
  for (;;) {
    const before = document.body.innerHTML;
    const { violations } = await window.axe.run(options);
    if (violations.length === 0 || document.body.innerHTML === before) {
      return violations.map(({ id, nodes: [first] }) => `${id}: ${first.html}: ${first.failureSummary}`);
    }
  }
}

const steps = {
  see: (selector, text) => page.locator(selector, { hasText: text }).first().waitFor(),
  hasLogged: (text) => logged.includes(text),
  click: (selector) => page.locator(selector).first().click(),
  doubleClickAt: (x, y) => page.mouse.dblclick(x, y),
  press: (key) => page.keyboard.press(key),
  type: (text) => page.keyboard.type(text),
  evaluate: (expression) => page.evaluate(expression),
  fill: (selector, text) => page.locator(selector).fill(text),
  goTo: async (address) => void (await page.goto(address)),
  back: async () => void (await page.goBack()),
  reload: async () => void (await page.reload()),
  resize: (width, height) => page.setViewportSize({ width, height }),
  theme: (colorScheme) => page.emulateMedia({ colorScheme }),
  violations: async () => {
    if (!(await page.evaluate("'axe' in window"))) await page.evaluate(axe.source);
    return page.evaluate(audit);
  },
  openTab: async (address = url) => {
    page = await context.newPage();
    await page.goto(address);
  },
  showTab: (index) => void (page = context.pages()[index]),
  closeFirstTab: () => context.pages()[0].close(),
  record: () => ({ loads, mishaps }),
};

const server = createServer(async (connection) => {
  for await (const line of createInterface(connection)) {
    const [name, ...values] = JSON.parse(line);
    const answer = await Promise.resolve(steps[name](...values)).then(
      (value) => ({ value }),
      (error) => ({ error: error.message }),
    );
    connection.write(`${JSON.stringify(answer)}\n`);
  }
  await browser.close();
  server.close();
});
server.listen(socket, () => console.log("ready"));
