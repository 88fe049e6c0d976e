// The real `ai` package, majors 6 and 7. Each test ends by checking the client's own messages, and
// that the server's copy of the chat says the same.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import * as ai6 from "ai6";
import * as ai7 from "ai7";
import { PNG, headers, openGate, stop, timesRefunded, unique, until, workers } from "./shop.mjs";

// What `useChat` keeps in React state.
class State {
  status = "ready";
  everShown = "";
  constructor(messages) {
    this.messages = messages;
  }
  pushMessage = (message) => this.replaceMessage(this.messages.length, message);
  popMessage = () => this.messages.pop();
  snapshot = (value) => structuredClone(value);
  replaceMessage = (index, message) => {
    this.messages = this.messages.toSpliced(index, 1, structuredClone(message));
    this.everShown += JSON.stringify(message);
  };
}

function describePart(part) {
  if (part.type === "text") return part.state === "streaming" ? `${part.text}...` : part.text;
  if (part.type === "reasoning") return `(${part.text})`;
  if (part.type.startsWith("tool-")) return `${part.type} ${part.state}`;
  if (part.type.startsWith("data-")) return `${part.type} ${JSON.stringify(part.data)}`;
  return `${part.type} ${part.mediaType ?? part.url}`;
}

const outline = (messages) =>
  messages.map(({ parts }) => parts.filter((it) => it.type !== "step-start").map(describePart));

for (const [major, ai, named] of [[7, ai7, {}], [6, ai6, { "X-AI-SDK-Version": "6" }]]) {
  function newChat({ id = unique(), messages = [], url = workers[0], ...options } = {}) {
    const state = new State(messages);
    const errors = [];
    const chat = new ai.AbstractChat({
      id,
      state,
      transport: new ai.DefaultChatTransport({ api: `${url}/ai-sdk`, headers: { ...headers, ...named } }),
      sendAutomaticallyWhen: (it) =>
        ai.lastAssistantMessageIsCompleteWithApprovalResponses(it) ||
        ai.lastAssistantMessageIsCompleteWithToolCalls(it),
      onError: (error) => errors.push(error),
      ...options,
    });
    return Object.assign(chat, { url, errors, shown: () => state.everShown });
  }

  async function stored(chat) {
    const response = await fetch(`${chat.url}/chats/${chat.id}`, { headers });
    return ai.validateUIMessages({ messages: (await response.json()).messages });
  }

  async function endsWith(chat, expected) {
    await until(() => chat.error || (chat.status === "ready" && isOver(chat.lastMessage)));
    assert.deepEqual(chat.errors, []);
    assert.deepEqual(outline(chat.messages), expected);
    const copy = await stored(chat);
    assert.deepEqual(outline(copy), expected);
    assert.deepEqual(copy.map((it) => it.id), chat.messages.map((it) => it.id));
  }

  const isOver = (message) => ["done", "stopped"].includes(message.metadata?.status);
  const asked = (chat) => chat.lastMessage.parts.find((it) => it.state === "approval-requested");
  const decide = (chat, approved, reason) =>
    chat.addToolApprovalResponse({ id: asked(chat).approval.id, approved, reason });

  function answerPageTools(calls) {
    const chat = newChat({
      onToolCall({ toolCall: { toolName, toolCallId } }) {
        calls.push(toolName);
        chat.addToolOutput({ tool: toolName, toolCallId, output: { city: "Oslo" } });
      },
    });
    return chat;
  }

  describe(`ai ${major}`, { concurrency: true }, () => {
    test("text and thinking, twice", async () => {
      const chat = newChat();
      await chat.sendMessage({ text: "hi" });
      await chat.sendMessage({ text: "again" });
      const answer = (number) => ["(A greeting.)", `Hello, prompt ${number}.`];
      await endsWith(chat, [["hi"], answer(1), ["again"], answer(2)]);
    });

    test("approve, after a reload onto the other worker", async () => {
      const [first, order] = [newChat(), unique()];
      await first.sendMessage({ text: `refund ${order}` });
      assert.deepEqual(asked(first).input, { order });
      assert.equal(timesRefunded(order), 0);
      const messages = await stored(first);
      const chat = newChat({ id: first.id, messages, url: workers[1] });
      await decide(chat, true);
      const answer = ["Let me see. ", "tool-refund output-available", "The tool said: Refunded."];
      await endsWith(chat, [[`refund ${order}`], answer]);

      await decide(first, true); // the old tab
      await until(() => first.status === "error");
      assert.equal(timesRefunded(order), 1);
    });

    test("deny", async () => {
      const [chat, order] = [newChat(), unique()];
      await chat.sendMessage({ text: `refund ${order}` });
      await decide(chat, false, "Too late");
      const said = "The tool said: Tool call denied: Too late";
      await endsWith(chat, [[`refund ${order}`], ["Let me see. ", "tool-refund output-denied", said]]);
      assert.equal(timesRefunded(order), 0);
    });

    test("a call that waits behind an approval does not keep it from being sent", async () => {
      const chat = newChat();
      await chat.sendMessage({ text: "both x" });
      await decide(chat, true);
      const calls = ["tool-refund output-available", "tool-stock output-available"];
      await endsWith(chat, [["both x"], [...calls, 'The tool said: {"item":"tea","left":3}']]);
      assert.deepEqual(chat.lastMessage.parts[2].output, { item: "tea", left: 3 });
    });

    test("approve inside a sub-agent", async () => {
      const [chat, order] = [newChat(), unique()];
      await chat.sendMessage({ text: `clerk ${order}` });
      await decide(chat, true);
      await until(() => chat.error || isOver(chat.lastMessage));
      const calls = ["tool-clerk output-available", "tool-refund output-available"];
      const said = "The tool said: The tool said: Refunded.";
      assert.deepEqual(outline(chat.messages)[1], [...calls, said]);
      assert.equal(timesRefunded(order), 1);
    });

    test("the page runs its own tool, and no other", async () => {
      const calls = [];
      const chat = answerPageTools(calls);
      await chat.sendMessage({ text: "where" });
      const answer = ["tool-locate output-available", 'The tool said: {"city":"Oslo"}'];
      await endsWith(chat, [["where"], answer]);
      await chat.sendMessage({ text: "stock tea" });
      assert.deepEqual(calls, ["locate"]);
    });

    test("a page's tool that needs approval runs only after it", async () => {
      const calls = [];
      const chat = answerPageTools(calls);
      await chat.sendMessage({ text: "camera" });
      assert.deepEqual(calls, []);
      await decide(chat, true);
      const answer = ["tool-camera output-available", 'The tool said: {"city":"Oslo"}'];
      await endsWith(chat, [["camera"], answer]);
      assert.deepEqual(calls, ["camera"]);
    });

    test("a retry in mid-stream leaves one answer", async () => {
      const [chat, text] = [newChat(), `flaky ${unique()}`];
      await chat.sendMessage({ text });
      await endsWith(chat, [[text], ["(Better idea.)", "Right answer."]]);
      assert.equal(chat.shown().includes("Wrong"), major === 7);
    });

    test("a retry after a tool keeps the tool", async () => {
      const [chat, text] = [newChat(), `stumble ${unique()}`];
      await chat.sendMessage({ text });
      const said = 'The tool said: {"item":"tea","left":3}';
      await endsWith(chat, [[text], ["tool-stock output-available", said]]);
    });

    for (const [where, worker] of [["the same", workers[0]], ["the other", workers[1]]]) {
      test(`a reload joins on ${where} worker`, async () => {
        const [first, gate] = [newChat(), unique()];
        await first.sendMessage({ text: `late ${gate}` });
        await decide(first, true);
        await until(() => first.shown().includes("Waiting."));
        await first.stop();
        const chat = newChat({ id: first.id, messages: await stored(first), url: worker });
        const joined = [chat.resumeStream(), first.resumeStream()];
        await until(() => chat.shown().includes("Waiting.") && first.status === "streaming");
        openGate(gate);
        await Promise.all(joined);
        const calls = ["tool-refund output-available", "tool-wait output-available"];
        for (const tab of [chat, first]) {
          await endsWith(tab, [[`late ${gate}`], [...calls, "The tool said: Open."]]);
        }
      });

      test(`Stop on ${where} worker`, async () => {
        const chat = newChat();
        const sent = chat.sendMessage({ text: "wait never" });
        await until(() => chat.shown().includes("Waiting."));
        await stop(worker, chat.id);
        await sent;
        await endsWith(chat, [["wait never"], ["tool-wait output-error"]]);
        await chat.sendMessage({ text: "echo Next." });
        assert.deepEqual(outline(chat.messages).at(-1), ["Next."]);
      });
    }

    test("a reload in the middle of a sentence", { skip: major === 6 }, async () => {
      const [first, text] = [newChat(), `slow ${unique()}`];
      first.sendMessage({ text });
      await until(() => first.shown().includes("Once upon"));
      await first.stop();
      const chat = newChat({ id: first.id, messages: await stored(first), url: workers[1] });
      chat.resumeStream();
      await until(() => chat.shown().includes("Once upon"));
      openGate(text.slice(5));
      await endsWith(chat, [[text], ["Once upon a time."]]);
    });

    test("a vendor's search and its sources, after a retry", async () => {
      const [chat, text] = [newChat(), `search ${unique()}`];
      await chat.sendMessage({ text });
      const sources = ["source-url https://tea.invalid/green", "source-document text/plain"];
      await endsWith(chat, [[text], ["tool-web_search output-available", "Tea is green.", ...sources]]);
      assert.ok(!chat.shown().includes("javascript"));
    });

    test("regenerate and edit", async () => {
      const chat = newChat();
      await chat.sendMessage({ text: "echo One." });
      await chat.sendMessage({ text: "hi" });
      await chat.regenerate();
      await endsWith(chat, [["echo One."], ["One."], ["hi"], ["(A greeting.)", "Hello, prompt 2."]]);
      await chat.sendMessage({ text: "hello", messageId: chat.messages[0].id });
      await endsWith(chat, [["hello"], ["(A greeting.)", "Hello, prompt 1."]]);
    });

    test("an attachment and a hand-off", async () => {
      const chat = newChat();
      const file = { type: "file", mediaType: "image/png", url: `data:image/png;base64,${PNG}` };
      await chat.sendMessage({ text: "look", files: [file] });
      await endsWith(chat, [["file image/png", "look"], ["I see image/png."]]);
      await chat.sendMessage({ text: "billing" });
      assert.equal(outline(chat.messages)[3][1], 'data-handoff {"to":"billing"}');
    });

    test("an error has no half answer and no internal words", async () => {
      const chat = newChat();
      await chat.sendMessage({ text: "fail" });
      assert.equal(chat.error.message, "The agent could not finish. Try again.");
      assert.deepEqual(outline(chat.messages), [["fail"], []]);
    });

    test("typed output grows, and an invalid one is erased", { skip: major === 6 }, async () => {
      const [chat, text] = [newChat({ url: `${workers[0]}/typed` }), `receipt ${unique()}`];
      await chat.sendMessage({ text });
      const answer = ['{"item": "Green tea", "total": 12}', 'data-output {"item":"Green tea","total":12}'];
      await endsWith(chat, [[text], answer]);
      assert.ok(chat.shown().includes('"data":{"item":"Green "}'));
    });
  });
}
