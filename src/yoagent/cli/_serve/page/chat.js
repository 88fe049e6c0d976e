// One open chat: its messages, and what can be done to it. It knows nothing of the page.

import { Refusal, applyChunk, chunksIn, get, request } from "./api.js";

const newId = () => crypto.randomUUID();
const newAnswer = () => ({ role: "assistant", parts: [], metadata: {} });

export const awaitsPage = (part) => part.state === "input-available" && part.providerExecuted === false;
export const awaitsUser = (part) => part.state === "approval-requested" || awaitsPage(part);

export class Chat extends EventTarget {
  messages = [];
  isRunning = false;
  #closing = new AbortController();

  /** It fires `change`, `stored` when the list of chats may differ, and `problem` with a `detail`. */
  constructor(id) {
    super();
    this.isNew = !id;
    this.id = id ?? newId();
  }

  get #path() {
    return encodeURIComponent(this.id);
  }

  /** Leaves the chat. Its run goes on. */
  close() {
    this.#closing.abort();
  }

  /** Reads the chat, and joins its run if it has one. */
  async load() {
    const { signal } = this.#closing;
    try {
      const stored = await get(`chats/${this.#path}`, signal);
      Object.assign(this, { messages: stored.messages, isRunning: stored.running });
      this.#fire("change");
      if (!stored.running) return;
      const response = await request("GET", `ai-sdk/${this.#path}/stream`, { signal });
      if (response.status === 204) return this.load();
      await this.#read(response, true);
    } catch (error) {
      this.isRunning = false;
      this.#report(error);
    }
  }

  /** Sends a prompt, or one in place of `edited`. Resolves to whether the server took it. */
  send(parts, edited) {
    const prompt = { id: edited?.id ?? newId(), role: "user", parts };
    const kept = edited ? this.#before(edited) : this.messages;
    return this.#post([...kept, prompt, newAnswer()], { messages: [prompt], messageId: edited?.id });
  }

  regenerate(answer) {
    const body = { messages: [], trigger: "regenerate-message", messageId: answer.id };
    return this.#post([...this.#before(answer), newAnswer()], body);
  }

  /** Goes on with an answer that was stopped or that failed. */
  goOn() {
    return this.#continueWith([]);
  }

  /** Notes a decision or a result. They are sent together, once every call has one. */
  decide(call, decision) {
    Object.assign(call, decision, { isDecided: true, version: (call.version ?? 0) + 1 });
    const { parts } = this.messages.at(-1);
    if (parts.some(awaitsUser)) return this.#fire("change");
    this.#continueWith(parts.filter((part) => part.isDecided));
  }

  stop() {
    return request("POST", `chats/${this.#path}/stop`).catch((error) => this.#report(error));
  }

  #before(message) {
    return this.messages.slice(0, this.messages.findIndex((it) => it.id === message.id));
  }

  async #continueWith(parts) {
    const answer = this.messages.at(-1);
    answer.metadata = {};
    const body = { messages: [{ id: answer.id, role: "assistant", parts }] };
    if (!(await this.#post(this.messages, body))) await this.load();
  }

  async #post(messages, body) {
    const before = this.messages;
    const isStale = before.at(-1)?.metadata?.status === "pending";
    Object.assign(this, { messages, isRunning: true });
    this.#fire("problem", "");
    this.#fire("change");
    try {
      const options = { body: { id: this.id, ...body }, signal: this.#closing.signal };
      const response = await request("POST", "ai-sdk", options);
      this.isNew = false;
      // A prompt in place of a decision denies the calls, which only the stored chat shows.
      this.#read(response, false).then(() => isStale && !this.isRunning && this.load());
      return true;
    } catch (error) {
      Object.assign(this, { messages: before, isRunning: false });
      this.#report(error);
      if (error.status === 409) this.load();
      return false;
    }
  }

  async #read(response, isReplay) {
    let answer = this.messages.at(-1);
    let hasFinished = false;
    try {
      for await (const chunk of chunksIn(response)) {
        if (chunk.type === "start" && isReplay) {
          const earlier = this.messages.filter((message) => message.id !== chunk.messageId);
          this.messages = [...earlier, (answer = newAnswer())];
        }
        applyChunk(answer, chunk);
        hasFinished ||= chunk.type === "finish";
        if (chunk.type === "start-step") this.#fire("stored");
        this.#fire("change");
      }
    } catch {
      // The connection broke, or the chat was closed.
    }
    if (this.#closing.signal.aborted) return;
    if (!hasFinished) return void setTimeout(() => this.load(), 1000);
    this.isRunning = false;
    this.#fire("change");
    this.#fire("stored");
  }

  #report(error) {
    const isRefusal = error instanceof Refusal;
    this.#fire("problem", isRefusal ? error.message : "The server cannot be reached. Is yoagent serve running?");
    this.#fire("change");
  }

  #fire(type, detail) {
    if (!this.#closing.signal.aborted) this.dispatchEvent(new CustomEvent(type, { detail }));
  }
}
