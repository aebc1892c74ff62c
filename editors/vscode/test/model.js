const assert = require("node:assert/strict");
const { test } = require("node:test");
const { addressOf, arrange } = require("../out/model");
const { dataSummary, summary, title } = require("../out/words");

const holder = (checkout, ...addresses) => ({ checkout, addresses });
const record = (port, more) => ({ port, url: "u", role: "web", checkout: null, live: null, others: [], ...more });
const worktree = (root, branch, status = "active") => ({ project: "shop", worktree: root, branch, status });

function titles(ports, worktrees) {
  const { checkouts } = arrange({ report: { ports }, worktrees, folders: [] });
  return Object.fromEntries(checkouts.map((it) => [it.name, it.entries.map((entry) => `${entry.kind} ${title(entry)}`)]));
}

test("a squatter is a server where it runs, and a problem where its port belongs", () => {
  const ports = [record(11000, { checkout: "/a", attention: true, live: holder("/b") })];
  assert.deepEqual(titles(ports, [worktree("/a", "main"), worktree("/b", "fix")]), {
    main: ["problem web:11000"],
    fix: ["server 11000"],
  });
});

test("the switchboard is no checkout's server", () => {
  const ports = [record(3000, { switchboard: true, live: holder("/a") })];
  assert.deepEqual(titles(ports, [worktree("/a", "main")]), { main: [] });
});

test("a removed checkout is listed only while something runs in it", () => {
  const worktrees = [worktree("/a", "new"), ...["/a", "/b", "/c"].map((it) => worktree(it, null, "tombstone"))];
  assert.deepEqual(titles([record(5173, { role: null, live: holder("/b") })], worktrees), { new: [], b: ["server 5173"] });
});

test("an address reaches the very server that it is for", () => {
  const address = (bound, more) => addressOf({ record: record(80, more), holder: holder("/a", bound) });
  assert.equal(address("0.0.0.0:80"), "http://localhost:80");
  assert.equal(address("127.0.0.2:80"), "http://127.0.0.2:80");
  assert.equal(address("[::]:80", { others: [holder("/b")] }), "http://[::1]:80");
  assert.equal(address("127.0.0.1:80", { url: null }), "localhost:80");
});

test("of two servers on a port, only the one that was left behind is said to be", () => {
  const [live, other] = [{ ...holder("/a"), holder: "own" }, { ...holder("/a"), holder: "old", leftBehind: true }];
  const ports = [record(80, { leftBehind: true, live, others: [other] })];
  const [{ entries }] = arrange({ report: { ports }, worktrees: [], folders: [] }).checkouts;
  assert.deepEqual(entries.map(summary), ["own", "left behind · old"]);
});

test("this window's checkout says whose its data is, and how large", () => {
  const data = { own: [{ engine: "postgres", original: 5432 }], shared: [], bytes: 48e6 };
  const folders = [{ exported: { checkout: { worktree: "/a" } }, data }];
  const [checkout] = arrange({ report: { ports: [] }, worktrees: [worktree("/a", "fix")], folders }).checkouts;
  const { label, description } = dataSummary(checkout.data);
  assert.deepEqual([label, description], ["own data", "postgres:5432 · 48 MB"]);
});
