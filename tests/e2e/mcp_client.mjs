// Drives `berth mcp` with the official SDK's client. Reads one request a line, and prints one answer a line.
import process from "node:process";
import { createInterface } from "node:readline";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const client = new Client({ name: "berth-tests", version: "1.0.0" });
await client.connect(new StdioClientTransport({ command: process.argv[2], args: ["mcp"], env: process.env }));
for await (const line of createInterface({ input: process.stdin })) {
  const request = JSON.parse(line);
  const answer = request.name ? client.callTool(request) : client.listTools();
  process.stdout.write(JSON.stringify(await answer.catch((error) => ({ code: error.code }))) + "\n");
}
await client.close();
