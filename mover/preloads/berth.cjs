// berth's preload for Node. In a checkout of an isolated project, it asks berthd which port a
// `listen` or a loopback `connect` really gets. Without an answer, the program is left alone.
// berth writes this file. Every `node` fails to start if NODE_OPTIONS names it and it is missing.
'use strict';

const SOCKET = '@STATE@/berthd.sock';
const PATIENCE_MS = 500;
const REMEMBERED_MS = 1000;
const LOOPBACK = /^(|(.+\.)?localhost\.?|(::ffff:)?127\.0\.0\.1|0\.0\.0\.0|::1?)$/i;

/** @typedef {typeof import('node:net')} Net */
/** @typedef {'bind' | 'connect'} Verb */

/** @type {Map<number, {port: number, until: number}>} */
const remembered = new Map();
/** @type {Set<number>} */
const mentioned = new Set();
// Test tools fake the clock and the file system later, so the real ones are taken now.
const { readSync, writeSync } = require('node:fs');
const { uptime } = process;
const now = () => uptime() * 1000;
let hungUntil = 0;

/**
 * Sends one request and blocks for the response, because `listen` has bound when it returns.
 * @param {() => import('node:net').Socket} dial @param {Verb} verb @param {number} port
 * @returns {string | undefined} The response: empty with no daemon, undefined with a silent one.
 */
function exchange(dial, verb, port) {
  const socket = dial().on('error', () => {});
  try {
    const fd = /** @type {any} */ (socket)._handle.fd;
    const body = `{"port":${port}}`;
    writeSync(fd, `POST /v1/${verb} HTTP/1.0\r\nContent-Length: ${body.length}\r\n\r\n${body}`);
    const [buffer, pause] = [Buffer.alloc(1 << 16), new Int32Array(new SharedArrayBuffer(4))];
    for (let length = 0, deadline = now() + PATIENCE_MS; ; Atomics.wait(pause, 0, 0, 0.2)) {
      try {
        for (let read; (read = readSync(fd, buffer, length, buffer.length - length, null)); ) length += read;
        return buffer.toString('utf8', 0, length);
      } catch (error) {
        if (/** @type {NodeJS.ErrnoException} */ (error).code !== 'EAGAIN' || now() > deadline) return undefined;
      }
    }
  } catch {
    return '';
  } finally {
    socket.destroy();
  }
}

/** @param {() => import('node:net').Socket} dial @param {Verb} verb @param {number} port @returns {number} */
function realPort(dial, verb, port) {
  const known = remembered.get(port);
  if (verb === 'connect' && now() < Math.max(known?.until ?? 0, hungUntil)) return known?.port ?? port;
  const response = exchange(dial, verb, port);
  if (response === undefined) hungUntil = now() + 5 * REMEMBERED_MS;
  const answer = JSON.parse(response?.split('\r\n\r\n')[1] || '{}');
  const trouble = response === undefined ? 'berthd does not answer' : answer.error?.message;
  const note = trouble ? `the server on ${port} is not isolated: ${trouble}` : answer.note;
  if (verb === 'bind' && note && !mentioned.has(port)) {
    mentioned.add(port);
    // A closed stderr must not keep the server from moving.
    try { writeSync(2, `berth: ${note}\n`); } catch {}
  }
  remembered.set(port, { port: answer.port ?? port, until: now() + REMEMBERED_MS });
  return answer.port ?? port;
}

/** @param {Net} net */
function patch(net) {
  const { connect } = net.Socket.prototype;
  const dial = () => Reflect.apply(connect, new net.Socket(), [{ path: SOCKET }]);
  /** @param {any} prototype @param {string} name @param {Verb} verb */
  const wrap = (prototype, name, verb) => {
    const original = prototype[name];
    /** @this {unknown} @param {any[]} args */
    prototype[name] = function (...args) {
      try {
        // `net.connect` passes its arguments as one array, which it has marked as checked.
        const list = Array.isArray(args[0]) ? args[0] : args;
        const options = typeof list[0] === 'object' ? list[0] : undefined;
        const host = options ? options.host : typeof list[1] === 'string' ? list[1] : '';
        const port = Number(options ? !(verb === 'connect' && options.path) && options.port : list[0]);
        if (Number.isInteger(port) && port > 0 && port < 65536 && (verb === 'bind' || LOOPBACK.test(host ?? ''))) {
          const real = realPort(dial, verb, port);
          if (real !== port) list[0] = options ? { __proto__: options, ...options, port: real } : real;
        }
      } catch {}
      return Reflect.apply(original, this, args);
    };
  };
  wrap(net.Server.prototype, 'listen', 'bind');
  wrap(net.Socket.prototype, 'connect', 'connect');
}

// Loading `net` would slow every start, so it is patched when the first socket or server is made.
// Each of them is an EventEmitter, whose constructor calls `init`.
const events = /** @type {any} */ (require('node:events'));
const { init } = events;
let isPatched = false;
/** @this {any} @param {unknown[]} args */
events.init = function (...args) {
  try {
    if (!isPatched && ('listen' in this || 'connect' in this)) {
      isPatched = true;
      patch(require('node:net'));
    }
  } catch {}
  return Reflect.apply(init, this, args);
};
