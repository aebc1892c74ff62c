// Chromium, with a tab for each window of code-server, for code_server.rs.
//
// Each line on the socket at the first argument is a step: a JSON array of a window's number, a name
// from `steps` and its arguments. The answer is a line with what the step returned, or its error.

import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";
import { createServer } from "node:net";
import { createInterface } from "node:readline";

const { chromium } = createRequire(new URL("../../node/", import.meta.url))("playwright-core");
const executablePath = execFileSync("sh", ["-c", "command -v chromium"]).toString().trim();
const browser = await chromium.launch({ executablePath });
const context = await browser.newContext({ permissions: ["clipboard-read", "clipboard-write"] });
context.setDefaultTimeout(90_000);
const pages = [];

const find = (page, selector, text) => page.locator(selector, { hasText: text }).first();
// The tooltip of what was last pointed at could cover the next target. The editor's area is empty.
const pointAway = (page) => page.mouse.move(1200, 120);

const steps = {
  goto: (page, url) => page.goto(url).then(() => null),
  see: (page, selector, text) => find(page, selector, text).waitFor(),
  texts: (page, selector) => page.locator(selector).allTextContents(),
  click: (page, selector, text) => pointAway(page).then(() => find(page, selector, text).click()),
  press: (page, key) => page.keyboard.press(key),
  type: (page, text) => page.keyboard.type(text),
  evaluate: (page, expression) => page.evaluate(expression),
  picture: (page, path) => page.screenshot({ path }).then(() => null),
  // What shows only under the pointer goes when its row is drawn anew, so this points again.
  async point(page, selector, text, then, wanted, isClick) {
    for (let tries = 20; ; tries--) {
      await pointAway(page);
      await find(page, selector, text).hover({ position: { x: 80, y: 8 } });
      const box = await find(page, `${then}:visible`, wanted).boundingBox({ timeout: 3000 }).catch(() => null);
      if (box) return isClick ? page.mouse.click(box.x + box.width / 2, box.y + box.height / 2) : null;
      if (tries === 0) throw new Error(`${then} never showed`);
    }
  },
};

async function run(window, name, ...values) {
  const page = (pages[window] ??= await context.newPage());
  try {
    return { value: await steps[name](page, ...values) };
  } catch (error) {
    return { error: `${error.message}\nThe window shows:\n${await page.innerText("body")}` };
  }
}

const server = createServer(async (connection) => {
  for await (const line of createInterface(connection)) {
    connection.write(`${JSON.stringify(await run(...JSON.parse(line)))}\n`);
  }
  await browser.close();
  server.close();
});
server.listen(process.argv[2], () => console.log("ready"));
