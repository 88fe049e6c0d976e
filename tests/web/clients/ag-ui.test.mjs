// The real `@ag-ui/client`, which verifies the order of events as it applies them. Each test ends
// by checking its messages, and that a new client which joins the chat gets the same.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { HttpAgent } from "@ag-ui/client";
import { PNG, headers, openGate, stop, timesRefunded, unique, until, workers } from "./shop.mjs";

function newAgent({ threadId = unique(), url = workers[0] } = {}) {
  const agent = new HttpAgent({ url: `${url}/ag-ui`, threadId, headers });
  agent.events = [];
  agent.subscribe({ onEvent: ({ event }) => void agent.events.push(event) });
  return Object.assign(agent, { base: url });
}

function say(agent, content) {
  agent.addMessage({ id: unique(), role: "user", content });
  return agent.runAgent();
}

function decide(agent, status, payload) {
  const resume = agent.pendingInterrupts.map(({ id }) => ({ interruptId: id, status, payload }));
  return agent.runAgent({ resume });
}

const saw = (agent, text) => JSON.stringify(agent.events).includes(text);

const outline = (agent) =>
  agent.messages.map(({ role, content = "", toolCalls = [] }) => {
    const calls = toolCalls.map(({ function: it }) => `${it.name}${it.arguments}`);
    const text = typeof content === "string" ? content : content.map((it) => it.type).join("+");
    return `${role}: ${text}${calls.join(" ")}`;
  });

async function endsWith(agent, expected, outcome = "success") {
  assert.equal(agent.events.at(-1).type, "RUN_FINISHED");
  assert.equal(agent.events.at(-1).outcome.type, outcome);
  assert.deepEqual(outline(agent), expected);
  const reloaded = newAgent({ threadId: agent.threadId, url: agent.base });
  await reloaded.runAgent();
  assert.deepEqual(outline(reloaded), expected);
}

const STOCK = '{"item":"tea","left":3}';

describe("AG-UI", { concurrency: true }, () => {
  test("approve, after a reload onto the other worker", async () => {
    const [first, order] = [newAgent(), unique()];
    await say(first, `refund ${order}`);
    const paused = [`user: refund ${order}`, `assistant: Let me see. refund{"order":"${order}"}`];
    await endsWith(first, paused, "interrupt");
    const agent = newAgent({ threadId: first.threadId, url: workers[1] });
    await agent.runAgent();
    assert.equal(timesRefunded(order), 0);
    await decide(agent, "resolved", { approved: true });
    await endsWith(agent, [...paused, "tool: Refunded.", "assistant: The tool said: Refunded."]);
    assert.equal(timesRefunded(order), 1);
  });

  for (const [status, payload] of [["cancelled"], ["resolved", { approved: false }]]) {
    test(`deny, as ${status}`, async () => {
      const [agent, order] = [newAgent(), unique()];
      await say(agent, `refund ${order}`);
      await decide(agent, status, payload);
      const ending = ["tool: Denied.", "assistant: The tool said: Tool call denied."];
      await endsWith(agent, [...outline(agent).slice(0, 2), ...ending]);
      assert.equal(timesRefunded(order), 0);
    });
  }

  test("a call that waited behind an approval joins its message", async () => {
    const agent = newAgent();
    await say(agent, "both x");
    await decide(agent, "resolved", true);
    const calls = 'assistant: refund{"order":"x"} stock{"item":"tea"}';
    const ending = ["tool: Refunded.", `tool: ${STOCK}`, `assistant: The tool said: ${STOCK}`];
    await endsWith(agent, ["user: both x", calls, ...ending]);
  });

  test("approve inside a sub-agent", async () => {
    const [agent, order] = [newAgent(), unique()];
    await say(agent, `clerk ${order}`);
    await decide(agent, "resolved", true);
    assert.equal(outline(agent).at(-1), "assistant: The tool said: The tool said: Refunded.");
    assert.equal(timesRefunded(order), 1);
  });

  test("a page's tool", async () => {
    const agent = newAgent();
    await say(agent, "where");
    const [toolCallId] = agent.events.at(-1).outcome.pendingToolCallIds;
    agent.addMessage({ id: unique(), role: "tool", toolCallId, content: "Oslo" });
    await agent.runAgent();
    const answer = ["assistant: locate{}", "tool: Oslo", "assistant: The tool said: Oslo"];
    await endsWith(agent, ["user: where", ...answer]);
  });

  test("a retry in mid-stream leaves one answer", async () => {
    const [agent, text] = [newAgent(), `flaky ${unique()}`];
    await say(agent, text);
    assert.ok(saw(agent, "Wrong"));
    await endsWith(agent, [`user: ${text}`, "reasoning: Better idea.", "assistant: Right answer."]);
  });

  test("a retry keeps earlier answers, and its own tool", async () => {
    const [agent, text] = [newAgent(), `stumble ${unique()}`];
    await say(agent, "hi");
    await say(agent, text);
    const earlier = ["user: hi", "reasoning: A greeting.", "assistant: Hello, prompt 1."];
    const answer = ['assistant: stock{"item":"tea"}', `tool: ${STOCK}`, `assistant: The tool said: ${STOCK}`];
    await endsWith(agent, [...earlier, `user: ${text}`, ...answer]);
  });

  for (const [where, url] of [["the same", workers[0]], ["the other", workers[1]]]) {
    test(`a reload joins on ${where} worker`, async () => {
      const [first, gate] = [newAgent(), unique()];
      const left = say(first, `slow ${gate}`);
      await until(() => saw(first, "Once upon"));
      first.abortRun();
      await left;
      const agent = newAgent({ threadId: first.threadId, url });
      const joined = agent.runAgent();
      await until(() => saw(agent, "Once upon"));
      openGate(gate);
      await joined;
      await endsWith(agent, [`user: slow ${gate}`, "assistant: Once upon a time."]);
    });

    test(`Stop on ${where} worker`, async () => {
      const agent = newAgent();
      const running = say(agent, "slow never");
      await until(() => saw(agent, "Once upon"));
      await stop(url, agent.threadId);
      await running;
      await endsWith(agent, ["user: slow never", "assistant: Once upon "], "cancelled");
    });
  }

  test("a vendor's search and its sources, after a retry", async () => {
    const [agent, text] = [newAgent(), `search ${unique()}`];
    await say(agent, text);
    const found = 'tool: {"sources":[{"title":"<b>Green</b> tea","url":"https://tea.invalid/green"}]}';
    await endsWith(agent, [`user: ${text}`, 'assistant: Tea is green.web_search{"query":"tea"}', found]);
    const sources = agent.events.filter((event) => event.name === "source");
    assert.deepEqual(sources.map(({ value }) => value.url), ["https://tea.invalid/green", undefined]);
  });

  test("edit and regenerate", async () => {
    const agent = newAgent();
    await say(agent, "echo One.");
    agent.setMessages([{ ...agent.messages[0], content: "echo Two." }]);
    await agent.runAgent();
    agent.setMessages(agent.messages.slice(0, 1));
    await agent.runAgent();
    await endsWith(agent, ["user: echo Two.", "assistant: Two."]);
  });

  test("an attachment and a hand-off", async () => {
    const agent = newAgent();
    const image = { type: "image", source: { type: "data", value: PNG, mimeType: "image/png" } };
    await say(agent, [{ type: "text", text: "look" }, image]);
    await endsWith(agent, ["user: text+image", "assistant: I see image/png."]);
    await say(agent, "billing");
    assert.equal(agent.messages.at(-1).name, "billing");
  });

  test("an error has no half answer and no internal words", async () => {
    const agent = newAgent();
    await say(agent, "fail");
    assert.equal(agent.events.at(-1).message, "The agent could not finish. Try again.");
    assert.deepEqual(outline(agent), ["user: fail"]);
  });

  test("typed output grows, and an invalid one is erased", async () => {
    const [agent, text] = [newAgent({ url: `${workers[0]}/typed` }), `receipt ${unique()}`];
    const { result } = await say(agent, text);
    assert.deepEqual(result, { item: "Green tea", total: 12 });
    assert.deepEqual(agent.state.output, result);
    assert.ok(saw(agent, '{"item":"Green "}'));
    await endsWith(agent, [`user: ${text}`, 'assistant: {"item": "Green tea", "total": 12}']);
  });
});
