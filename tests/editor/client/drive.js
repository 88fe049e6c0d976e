// Drives an edit, a denial, a cancel and a reload, in two processes of the command in argv.
// Prints the stop reasons, the updates that the client took, and the raw lines both ways.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { Readable } from "node:stream";
import { client, ndJsonStream } from "@agentclientprotocol/sdk";

const [command, ...args] = process.argv.slice(2);
const place = { cwd: process.cwd(), mcpServers: [] };
const answers = ["allow_once", "reject_once"];
const report = { stops: [], runs: [] };

async function connect(work) {
  const child = spawn(command, args, { stdio: ["pipe", "pipe", "inherit"] });
  const exited = once(child, "close");
  const [sent, received, updates] = [[], [], []];
  const input = new WritableStream({
    write(bytes) {
      sent.push(bytes);
      child.stdin.write(bytes);
    },
  });
  const record = new TransformStream({
    transform(bytes, next) {
      received.push(bytes);
      next.enqueue(bytes);
    },
  });
  let cancel;
  await client({ name: "test" })
    .onRequest("session/request_permission", ({ params }) => {
      const kind = answers.shift();
      const { optionId } = params.options.find((option) => option.kind === kind);
      return { outcome: { outcome: "selected", optionId } };
    })
    .onNotification("session/update", ({ params }) => {
      updates.push(params.update);
      if (params.update.content?.text === "Once upon") cancel?.();
    })
    .connectWith(ndJsonStream(input, Readable.toWeb(child.stdout).pipeThrough(record)), async (agent) => {
      await agent.request("initialize", { protocolVersion: 1, clientCapabilities: {} });
      await work(agent, (handler) => (cancel = handler));
    });
  child.stdin.end();
  await exited;
  const text = (chunks) => Buffer.concat(chunks).toString();
  report.runs.push({ sent: text(sent), received: text(received), updates });
}

async function prompt(agent, sessionId, text) {
  const reply = await agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text }] });
  report.stops.push(reply.stopReason);
}

await connect(async (agent, onStory) => {
  const { sessionId } = await agent.request("session/new", place);
  onStory(() => agent.notify("session/cancel", { sessionId }));
  for (const text of ["Edit", "Remove", "Tell"]) await prompt(agent, sessionId, text);
});
await connect(async (agent) => {
  const [{ sessionId }] = (await agent.request("session/list", { cwd: place.cwd })).sessions;
  await agent.request("session/load", { sessionId, ...place });
  await prompt(agent, sessionId, "Again");
});
console.log(JSON.stringify(report));
