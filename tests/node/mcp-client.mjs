// Lists the tools of `berth mcp` and makes the calls given on stdin, through the official SDK.

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { json } from "node:stream/consumers";

/** @type {[name: string, input: Record<string, unknown>][]} */
const calls = await json(process.stdin);
const client = new Client({ name: "berth-tests", version: "0" });
const env = { DOCKER_HOST: process.env.DOCKER_HOST ?? "" };
await client.connect(new StdioClientTransport({ command: "berth", args: ["mcp"], env }));

const { tools } = await client.listTools();
/** @type {object[]} */
const results = [];
for (const [name, input] of calls) {
  const call = client.callTool({ name, arguments: input });
  results.push(await call.catch((error) => ({ thrown: error.message })));
}
await client.close();
console.log(JSON.stringify({ tools, results }));
