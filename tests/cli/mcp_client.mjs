// Calls `yoagent mcp serve app:spec` with the official TypeScript client, and prints what it saw.
import { createRequire } from "node:module";

const [installed, python] = process.argv.slice(2);
const sdk = (path) => createRequire(installed)(`@modelcontextprotocol/sdk/${path}`);
const { Client } = sdk("client/index.js");
const { StdioClientTransport } = sdk("client/stdio.js");
const { ElicitRequestSchema } = sdk("types.js");

const seen = { questions: [], progress: [] };
const client = new Client({ name: "test", version: "1" }, { capabilities: { elicitation: {} } });
client.setRequestHandler(ElicitRequestSchema, ({ params }) => {
  seen.questions.push(params.message);
  return { action: "accept", content: {} };
});
const args = ["-m", "yoagent", "mcp", "serve", "app:spec"];
await client.connect(new StdioClientTransport({ command: python, args, env: process.env }));
seen.tools = (await client.listTools()).tools.map((tool) => tool.name);
const call = { name: "cashier", arguments: { prompt: "Pay." } };
const onprogress = ({ message }) => seen.progress.push(message);
seen.content = (await client.callTool(call, undefined, { onprogress })).content;
await client.close();
console.log(JSON.stringify(seen));
