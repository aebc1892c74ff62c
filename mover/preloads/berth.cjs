// berth's preload for Node, Bun and Deno, which gives each checkout its own localhost.
// berth writes this file. Every `node` fails to start if NODE_OPTIONS names it and it is missing.
// It must run on Node 12, which has neither `?.` nor `node:`. It is one file, because Deno would
// need a permission to load a second.
'use strict';

const LOOPBACK = /^(|(.+\.)?localhost\.?|(::ffff:)?127\.[\d.]+|0\.0\.0\.0|::1?)$/i;
// Nothing listens here. Port 0 would not do, because macOS gives another error for it.
const CLOSED = 1;

/** @typedef {'bind' | 'connect'} Call */

const { Bun, Deno } = /** @type {any} */ (globalThis);
const events = /** @type {any} */ (require('events'));

// Finding the port for one call. Nothing is decided here: a number is looked up in the table that
// berthd publishes, and berthd is asked where the table says to.

const STATE = '@STATE@';
const STARTER = '@MOVERS@/start-daemon';
const [UNINSTALLED, FORBIDDEN] = [127, 77];

// Test tools fake the clock and the file system later, so the real ones are taken now.
const { existsSync, fstatSync, readFileSync, readlinkSync, readSync, writeFileSync, writeSync } = require('fs');
const { kill, uptime } = process;
const now = () => uptime() * 1000;
const sleep = (/** @type {number} */ ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

/** Deno would stop at a prompt for anything that it has not been allowed. @param {string} name */
const may = (name) => !Deno || Deno.permissions.querySync({ name }).state === 'granted';
const variable = (/** @type {string} */ name) => (may('env') && process.env[name]) || '';
const isInstalled = () => existsSync(`${STATE}/bin/berth`);
const read = (/** @type {string} */ path) => attempt(() => readFileSync(path, 'utf8')) || '';

/** @template T @param {() => T} action @returns {T | undefined} */
function attempt(action) {
  try {
    return action();
  } catch {
    return undefined;
  }
}

/** The root of this process's checkout, which the table may not list yet. @param {string} table @returns {string} */
function ownCheckout(table) {
  const here = attempt(() => process.cwd()) || '/';
  let isInRepository = false;
  for (let root = here; root.length > 1; root = root.slice(0, root.lastIndexOf('/'))) {
    if (table.includes(`\ncheckout ${root}\n`)) return root;
    if (/\/worktrees\/[^/]+$/.test(read(`${root}/.git`)) || read(`${root}/.jj/repo`)) return root;
    isInRepository = isInRepository || existsSync(`${root}/.git`);
  }
  // macOS keeps its temporary directories under /private.
  const plain = (/** @type {string} */ path) => `${path}/`.replace(/^\/private\//, '/').replace(/\/+$/, '/');
  const isUnder = (/** @type {string} */ root) => root !== '' && plain(here).startsWith(plain(root));
  const isShared = (isUnder('/tmp') || isUnder('/var/tmp')) && !isUnder(variable('HOME'));
  const isNowhere = here === '/' || isShared || isUnder(variable('TMPDIR'));
  const origin = variable('BERTH_ORIGIN');
  return isNowhere || isUnder(origin) || (variable('BERTH_RUN') && !isInRepository) ? origin : '';
}

/**
 * Returns how far to trust the table, and its port. The last rule that matches wins.
 * @param {string} table @param {string} root @param {Call} call @param {number} number
 */
function lookUp(table, root, call, number) {
  let verdict = { trust: 'ask', port: number };
  const [before, own] = table.split(`\ncheckout ${root}\n`);
  for (const section of own === undefined ? [] : [table, before.slice(before.lastIndexOf('\nproject') + 1), `\n${own}`]) {
    for (const line of section.split(/\n(?:project\n|checkout )/, 1)[0].split('\n')) {
      const [name, trust, ...entries] = line.split(' ');
      if (line === `copies ${number}` && call === 'connect' && variable('BERTH_DATA') === 'shared') return { trust: 'sure', port: number };
      for (const entry of name === call && trust !== 'except' ? entries : []) {
        const [numbers, port = number] = entry.split(':');
        const [first, last = first] = numbers.split('-').map(Number);
        if (first <= number && number <= last) verdict = { trust, port: Number(port) };
      }
    }
  }
  return verdict;
}

/** @param {string} table */
function isOtherNetwork(table) {
  const [, inode] = /^network \d+ ([1-9]\d*)/.exec(table) || [];
  // Deno keeps /proc behind a permission that cannot be queried.
  const own = inode && !Deno && attempt(() => readlinkSync('/proc/self/ns/net'));
  return Boolean(own) && own !== `net:[${inode}]`;
}

/**
 * Sends one request and blocks for the response, because `listen` has bound when it returns.
 * @param {string} request @param {number} deadline
 * @returns {string | undefined} The response: empty with no daemon, undefined with a slow one.
 */
function exchange(request, deadline) {
  const socket = require('net').connect({ path: `${STATE}/berthd.sock` }).on('error', () => {});
  const buffer = Buffer.alloc(1 << 16);
  try {
    const { fd } = /** @type {any} */ (socket)._handle;
    writeSync(fd, request);
    for (let length = 0; now() < deadline; sleep(0.2)) {
      try {
        for (let more; (more = readSync(fd, buffer, length, buffer.length - length, null)); ) length += more;
        return buffer.toString('utf8', 0, length);
      } catch (error) {
        if (/** @type {NodeJS.ErrnoException} */ (error).code !== 'EAGAIN') throw error;
      }
    }
    return undefined;
  } catch {
    return '';
  } finally {
    socket.destroy();
  }
}

/** Deno shows no descriptors, so there another thread does the exchange. @type {typeof exchange} */
function exchangeInWorker(request, deadline) {
  const shared = new SharedArrayBuffer(1 << 16);
  const source = `require('worker_threads').parentPort.on('message', async ([path, request, shared]) => {
    let response = [];
    try {
      const daemon = await Deno.connect({ transport: 'unix', path });
      await daemon.write(new TextEncoder().encode(request));
      response = (await new Response(daemon.readable).bytes()).slice(-60000);
    } catch {}
    new Uint8Array(shared, 4).set(response);
    Atomics.store(new Int32Array(shared), 0, response.length + 1);
    Atomics.notify(new Int32Array(shared), 0);
  })`;
  helper = helper || new (require('worker_threads').Worker)(source, { eval: true });
  helper.unref();
  helper.postMessage([`${STATE}/berthd.sock`, request, shared]);
  const length = new Int32Array(shared, 0, 1);
  if (Atomics.wait(length, 0, 0, deadline - now()) === 'timed-out') return undefined;
  return Buffer.from(new Uint8Array(shared, 4, length[0] - 1)).toString();
}
/** @type {import('worker_threads').Worker | undefined} */
let helper;

/** @returns {number | null} */
function startDaemon() {
  if (!may('run') || !may('env')) return FORBIDDEN;
  if (!existsSync(STARTER)) return UNINSTALLED;
  return require('child_process').spawnSync('/bin/sh', [STARTER], { stdio: 'ignore' }).status;
}

/** Starts a dead berthd in a worktree that has databases, since only berthd can start those. */
function wakeCopies() {
  if (!may('read') || !may('run') || variable('BERTH_MOVER') === 'off') return;
  try {
    kill.call(process, parseInt(read(`${STATE}/berthd.lock`)), 0);
  } catch (error) {
    if (/** @type {NodeJS.ErrnoException} */ (error).code === 'EPERM') return;
    const table = read(`${STATE}/moves`);
    const [, own = ''] = table.split(`\ncheckout ${ownCheckout(table)}\n`);
    if (/^copies /m.test(own.split('\ncheckout ', 1)[0])) attempt(startDaemon);
  }
}

/**
 * Returns berthd's answer. It has no port if there is none to be had.
 * @param {Call} call @param {number} number @param {string} root @param {number | undefined} settled
 * @returns {{port?: number, note?: string, rival?: string, error?: {message: string}}}
 */
function ask(call, number, root, settled) {
  const whose = call === 'bind' && { group: process.pid, run: parseInt(variable('BERTH_RUN')) };
  const body = JSON.stringify({ port: number, cwd: [...Buffer.from(root)], ...whose });
  const request = `POST /v1/${call} HTTP/1.0\r\nContent-Length: ${body.length}\r\n\r\n${body}`;
  // Where berthd may not be asked, the table holds and a new number stays.
  const denied = settled === undefined ? { port: number } : {};
  if (!may('write')) return denied;
  for (let deadline = now() + (settled === undefined ? 30000 : 200); now() < deadline; sleep(10)) {
    const response = (Deno ? exchangeInWorker : exchange)(request, deadline);
    if (response === undefined) break;
    const answer = attempt(() => JSON.parse(response.split('\r\n\r\n')[1]));
    if (answer) return response.includes('"not_permitted"') ? denied : answer;
    // A settled server needs no daemon either, but its lease and its browsers do.
    if (settled !== undefined && call !== 'bind' && isInstalled()) break;
    const began = now();
    // macOS refuses at once when the daemon's queue is full, so success means another try.
    const code = startDaemon();
    if (code !== 0) return code === UNINSTALLED ? { port: number } : code === FORBIDDEN ? denied : {};
    if (settled !== undefined) deadline += now() - began;
  }
  return {};
}

/** @type {Set<string>} */
const told = new Set();
/** The line that names the server which has a port, should a bind there fail. */
const rivals = new Map();

/** Writes to a terminal or to the stderr of `berth run`, and never into a program's data. @param {string} [line] */
function tell(line) {
  if (!line || told.has(line)) return;
  told.add(line);
  attempt(() => {
    const [run, { dev, ino }] = [variable('BERTH_RUN'), fstatSync(2, { bigint: true })];
    if (require('tty').isatty(2) || run.endsWith(`:${dev}:${ino}`)) writeSync(2, `berth: ${line}\n`);
    else if (run && !Deno) writeFileSync('/dev/tty', `berth: ${line}\n`);
  });
}

/** @param {Call} call @param {number} number @returns {number | undefined} Nothing if the call must fail. */
function route(call, number) {
  if (variable('BERTH_MOVER') === 'off') return number;
  // A permission for only some addresses would not cover the real port.
  if (!may('read') || !may('net')) {
    if (call === 'bind') tell(`port ${number} is not moved, because Deno needs \`-RWE --allow-net\` for that`);
    return number;
  }
  if (call === 'connect') wakeCopies();
  const table = read(`${STATE}/moves`);
  const root = ownCheckout(table);
  if (!root || isOtherNetwork(table)) return number;
  const { trust, port } = lookUp(table, root, call, number);
  if (trust === 'sure' && (port === number || isInstalled())) return port;
  const settled = ['sure', 'likely'].includes(trust) ? port : undefined;
  const answer = attempt(() => ask(call, number, root, settled)) || {};
  if (answer.port !== undefined) {
    rivals.set(answer.port, answer.rival);
    // A cluster's primary binds the port that its worker was given, and has been told of.
    if (answer.note && (answer.port !== number || !Object.keys(/** @type {any} */ (require('cluster')).workers || {}).length)) tell(answer.note);
    return answer.port;
  }
  if (settled === undefined) {
    const why = answer.error ? answer.error.message : 'berthd does not answer, and `berth doctor` looks for the cause';
    tell(`this checkout cannot use port ${number}: ${why}`);
  } else if (call === 'bind' && port !== number) {
    tell(`port ${number} of this checkout is at http://localhost:${port}`);
  }
  return settled;
}

// Putting that port into each runtime's calls.

/** The number that the program asked for, by the call and the real port. */
const shown = { bind: new Map(), connect: new Map() };

/**
 * Returns the port to use instead, or the same value if that stays. It throws if a bind must fail.
 * @param {Call} call @param {unknown} host @param {unknown} given @returns {unknown}
 */
function realPort(call, host, given) {
  const number = ['number', 'string'].includes(typeof given) ? Number(given) : 0;
  const isLocal = call === 'bind' || LOOPBACK.test(String(host || ''));
  if (!(Number.isInteger(number) && number > 0 && number < 65536 && isLocal)) return given;
  const port = route(call, number);
  if (port === undefined && call === 'bind') {
    const error = new Error(`listen EADDRNOTAVAIL: address not available :${number}`);
    throw Object.assign(error, { code: 'EADDRNOTAVAIL', syscall: 'listen', port: number });
  }
  if (port) shown[call].set(port, number);
  return port === number ? given : port || CLOSED;
}

/** @param {Call} call @param {any} address @returns {any} */
function showing(call, address) {
  const number = address && shown[call].get(address.port);
  return number ? { ...address, port: number } : address;
}

/** Makes an error name the number that was asked for. @param {any} error @param {unknown} port @param {unknown} given */
function reword(error, port, given) {
  if (!(error instanceof Error)) return;
  const { code, errors = [], port: named } = /** @type {any} */ (error);
  if (code === 'EADDRINUSE') tell(rivals.get(port));
  for (const inner of errors) reword(inner, port, given);
  if (named === port) Reflect.set(error, 'port', Number(given));
  for (const key of /** @type {const} */ (['message', 'stack'])) {
    Reflect.set(error, key, String(error[key]).replace(new RegExp(`(:|port )${port}\\b`), `$1${given}`));
  }
}

/**
 * @param {any} owner @param {string} name
 * @param {(original: (...args: any[]) => any, args: any[], self: any) => unknown} around
 */
function wrap(owner, name, around) {
  const original = owner[name];
  if (typeof original !== 'function') return;
  /** @this {unknown} @param {any[]} args */
  const value = function (...args) {
    return around((...changed) => Reflect.apply(original, this, changed), args, this);
  };
  Reflect.defineProperty(owner, name, { value, writable: true });
}

/** Moves `listen` or `connect` of `node:net`. @param {any} prototype @param {string} name @param {Call} call */
function wrapMethod(prototype, name, call) {
  wrap(prototype, name, (original, args, self) => {
    // `net.connect` passes its arguments as one array, which it has marked as checked.
    const list = Array.isArray(args[0]) ? args[0] : args;
    const options = typeof list[0] === 'object' ? list[0] : undefined;
    const host = options ? options.host : typeof list[1] === 'string' && list[1];
    const given = options ? !(call === 'connect' && options.path) && options.port : list[0];
    /** @type {unknown} */
    let port;
    try {
      port = realPort(call, host, given);
    } catch (error) {
      process.nextTick(() => self.emit('error', error));
      return self;
    }
    if (port !== given) {
      list[0] = options ? { __proto__: options, ...options, port } : port;
      if (events.errorMonitor) self.once(events.errorMonitor, (/** @type {unknown} */ it) => reword(it, port, given));
    }
    return original(...args);
  });
}

function patchNet() {
  const { Server, Socket } = require('net');
  wrapMethod(Socket.prototype, 'connect', 'connect');
  wrap(Socket.prototype, '_getsockname', (original) => showing('bind', original()));
  wrap(Socket.prototype, '_getpeername', (original) => showing('connect', original()));
  // Bun's servers go on to `Bun.listen` and `Bun.serve`.
  if (!Bun) wrapMethod(Server.prototype, 'listen', 'bind');
  for (const { prototype } of Bun ? [Server, require('http').Server] : [Server]) {
    wrap(prototype, 'address', (original) => showing('bind', original()));
  }
}

/**
 * Moves a function of Bun's or Deno's own, whose first argument has its options.
 * @param {any} runtime @param {string} name @param {Call} call @param {(options: any) => unknown} [defaultPort]
 */
function wrapFunction(runtime, name, call, defaultPort = () => undefined) {
  wrap(runtime, name, (original, args) => {
    const [options, ...rest] = typeof args[0] === 'function' ? [{}, ...args] : args;
    if (!options || options.unix || options.path || options.fd !== undefined || options.cid) return original(...args);
    const given = options.port === undefined ? defaultPort(options) : options.port;
    const port = realPort(call, options.hostname, given);
    if (port === given) return original(...args);
    const moved = { __proto__: options, ...options, port };
    if (Deno && name === 'serve') {
      const announce = (/** @type {any} */ at) => console.error(`Listening on http://${at.hostname}:${at.port}/`);
      moved.onListen = (/** @type {unknown} */ at) => (options.onListen || announce)(showing(call, at));
    }
    try {
      const result = original(moved, ...rest);
      if (call === 'bind') disguise(result, Number(given));
      return result;
    } catch (error) {
      reword(error, port, given);
      throw error;
    }
  });
}

/** Makes a server of Bun's or Deno's show `number`. @param {any} server @param {number} number */
function disguise(server, number) {
  const url = server.url && Object.assign(new URL(server.url), { port: number });
  const values = { port: number, url, addr: showing('bind', server.addr), address: showing('bind', server.address) };
  for (const [key, value] of Object.entries(values)) {
    if (server[key]) Reflect.defineProperty(server, key, { value, configurable: true });
  }
}

/** The URL with its real port, if that is another. @param {unknown} address @returns {URL | undefined} */
function movedUrl(address) {
  const url = attempt(() => new URL(String(address)));
  const port = url && realPort('connect', url.hostname.replace(/^\[|\]$/g, ''), url.port);
  return url && port !== url.port ? Object.assign(url, { port }) : undefined;
}

/** The `fetch` and `WebSocket` of Bun and Deno use none of the functions that are moved above. */
function patchWeb() {
  const { preconnect } = /** @type {any} */ (fetch);
  wrap(globalThis, 'fetch', (original, [input, options, ...rest]) => {
    const asked = input instanceof Request ? input.url : input;
    const url = options && (options.unix || options.proxy || options.client) ? undefined : movedUrl(asked);
    if (!url) return original(input, options, ...rest);
    const request = new Request(url, input instanceof Request ? input : undefined);
    const headers = new Headers((options && options.headers) || request.headers);
    // Deno ignores this, so there the server is shown the real port.
    if (!headers.has('host')) headers.set('host', new URL(asked).host);
    return original(request, { ...options, headers }).then((/** @type {Response} */ response) =>
      Object.defineProperty(response, 'url', { value: response.url.replace(url.host, new URL(asked).host) }),
    );
  });
  if (preconnect) Object.assign(fetch, { preconnect });
  globalThis.WebSocket = new Proxy(WebSocket, {
    construct: (target, [url, ...rest], kind) => Reflect.construct(target, [movedUrl(url) || url, ...rest], kind),
  });
}

/**
 * Next 15 and 16 join the paths of two `--require`s into one, which Node then cannot find. So this
 * one is hidden from Next, and given back to each process that Next starts.
 */
function hideFromNext() {
  const ours = /--require[ =]\S*\/berth-preload\/berth\.cjs ?/;
  const [entry] = ours.exec(process.env.NODE_OPTIONS || '') || [];
  const theirs = (process.env.NODE_OPTIONS || '').replace(ours, '');
  if (!entry || !/(^| )(--require|-r)\b/.test([theirs, ...process.execArgv].join(' '))) return;
  process.env.NODE_OPTIONS = theirs;
  const restore = (/** @type {string} */ pair) =>
    ours.test(pair) ? pair : pair.replace(/^NODE_OPTIONS=/, (name) => `${name}${entry.trim()} `);
  wrap(require('child_process').ChildProcess.prototype, 'spawn', (original, [options]) =>
    original(Object.assign(options, { envPairs: options.envPairs.map(restore) })),
  );
}

/** Lets the database addresses that berth exported give way to the env file of a test suite. */
function watchForTestSettings() {
  /** Jest gives each test file a context with a copy of the variables. @type {WeakRef<any> | undefined} */
  let latest;
  const notice = (/** @type {unknown} */ given) => {
    const path = given instanceof URL ? require('url').fileURLToPath(given) : String(given);
    if (!/(^|\/)(\.env\.(test[a-z]*|e2e|ci|integration)(\.local)?|\.?test\.env)$/.test(path) || !existsSync(path)) return;
    const said = require('child_process').execFileSync(`${STATE}/bin/berth`, ['data', 'for-tests', '--', path], { stdio: 'pipe' });
    const { env = {} } = ((latest && latest.deref()) || {}).process || {};
    for (const [, name, value] of String(said).matchAll(/([^=]+)=(.*?)\0/gs)) {
      if (env[name] === process.env[name]) env[name] = value;
      process.env[name] = value;
    }
  };
  for (const [owner, name] of /** @type {const} */ ([[require('fs'), 'readFileSync'], [process, 'loadEnvFile']])) {
    wrap(owner, name, (original, args) => {
      attempt(() => notice(args[0]));
      return original(...args);
    });
  }
  wrap(require('vm'), 'createContext', (original, args) => {
    const context = original(...args);
    latest = attempt(() => new WeakRef(context));
    return context;
  });
  // The runtime has read these before any preload.
  const read = process.execArgv.map((it) => it.replace(/^--env-file[\w-]*=/, ''));
  if (Bun && variable('NODE_ENV') === 'test') read.push('.env.test.local', '.env.test');
  for (const path of read) attempt(() => notice(path));
}

if (variable('BERTH_DATA_DEFAULTS') && may('read') && may('run')) watchForTestSettings();

if (Bun) {
  const { BUN_PORT, PORT, NODE_PORT } = process.env;
  const flag = /--port[= ](\d+)/.exec(process.execArgv.join(' '));
  wrapFunction(Bun, 'serve', 'bind', () => (flag ? flag[1] : BUN_PORT || PORT || NODE_PORT || 3000));
  wrapFunction(Bun, 'listen', 'bind');
  wrapFunction(Bun, 'connect', 'connect');
} else if (Deno) {
  wrapFunction(Deno, 'serve', 'bind', () => 8000);
  for (const name of ['listen', 'listenTls']) wrapFunction(Deno, name, 'bind');
  for (const name of ['connect', 'connectTls']) wrapFunction(Deno, name, 'connect');
} else if (/\/(\.bin\/next$|next\/dist\/)/.test(process.argv[1])) {
  hideFromNext();
}

// A native driver connects unseen.
wakeCopies();

if (Bun || Deno) {
  patchNet();
  patchWeb();
} else {
  // Loading `net` would slow every start, so it is patched when the first socket or server is made.
  // Each of them is an EventEmitter, whose constructor calls `init`.
  let isPatched = false;
  wrap(events, 'init', (original, args, self) => {
    if (!isPatched && self && ('listen' in self || 'connect' in self)) {
      isPatched = true;
      patchNet();
    }
    return original(...args);
  });
}
