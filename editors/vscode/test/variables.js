const assert = require("node:assert/strict");
const { test } = require("node:test");
const { mutations, withoutInherited } = require("../out/variables");

const brief = (changes, environment) => mutations(changes, environment).map((it) => `${it.how} ${it.name}=${it.value}`);

test("an inherited port is emptied, and stays listed so that berth can remove it", () => {
  const environment = { BERTH_EXPORTS: "DB_PORT PORT", DB_PORT: "11002", PORT: "11000" };
  assert.deepEqual(brief({ BERTH_EXPORTS: "PORT", DB_PORT: null, PORT: "11100" }, environment), [
    "replace BERTH_EXPORTS=PORT DB_PORT",
    "replace DB_PORT=",
    "replace PORT=11100",
  ]);
  assert.deepEqual(brief(withoutInherited(environment), environment), ["replace DB_PORT=", "replace PORT="]);
});

test("a preload goes before the terminal's own value, and adds no empty entry to a path", () => {
  const changes = { PATH: "/shims:/bin", NODE_OPTIONS: "--require p", PYTHONPATH: "/p" };
  assert.deepEqual(brief(changes, { PATH: "/bin" }), [
    "prepend PATH=/shims:",
    "prepend NODE_OPTIONS=--require p ",
    "replace PYTHONPATH=/p",
  ]);
});

test("the library goes after whatever the terminal preloads", () => {
  const expected = [{ how: "append", name: "LD_PRELOAD", value: ":/ours.so" }];
  assert.deepEqual(mutations({ LD_PRELOAD: "/ours.so" }, {}), expected);
  assert.deepEqual(mutations({ LD_PRELOAD: "mine.so:/ours.so" }, { LD_PRELOAD: "mine.so" }), expected);
});
