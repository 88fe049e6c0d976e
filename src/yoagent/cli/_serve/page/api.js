// The server's routes, and the AI SDK's stream, read into a message.

const TOKEN = "yoagent.token";

/** Moves the token out of the address. Storage belongs to this port alone, unlike a cookie. */
export function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  localStorage.setItem(TOKEN, token);
  history.replaceState(null, "", location.pathname);
}

export class Refusal extends Error {
  constructor(status, message) {
    super(status === 401 ? "Open the address that yoagent serve printed. Each start has a new one." : message);
    this.status = status;
  }
}

export async function request(method, path, { body, signal } = {}) {
  const headers = { authorization: `Bearer ${localStorage.getItem(TOKEN)}` };
  if (body) headers["content-type"] = "application/json";
  const response = await fetch(path, { method, headers, signal, body: body && JSON.stringify(body) });
  if (response.ok) return response;
  const answer = await response.json().catch(() => ({}));
  throw new Refusal(response.status, answer.error ?? `The server answered ${response.status}.`);
}

export const get = async (path, signal) => (await request("GET", path, { signal })).json();

export async function* chunksIn(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = read.value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    for (const line of lines) if (line.startsWith("data: {")) yield JSON.parse(line.slice(6));
  }
}

const CALL_STATES = {
  "tool-input-start": "input-streaming",
  "tool-input-available": "input-available",
  "tool-approval-request": "approval-requested",
  "tool-output-available": "output-available",
  "tool-output-error": "output-error",
  "tool-output-denied": "output-denied",
};

/** Applies a chunk to a message. A part that changes gets a higher `version`. */
export function applyChunk(message, chunk) {
  const { parts } = message;
  const { type, ...fields } = chunk;
  const change = (part, changes) => Object.assign(part, changes, { version: (part.version ?? 0) + 1 });
  const findOrAdd = (test, empty) => parts.findLast(test) ?? parts[parts.push(empty) - 1];

  if (chunk.toolCallId) {
    const isIt = (part) => part.toolCallId === chunk.toolCallId;
    const call = findOrAdd(isIt, { type: `tool-${chunk.toolName}`, rawInput: "" });
    if (type === "tool-input-delta") change(call, { rawInput: call.rawInput + chunk.inputTextDelta });
    else change(call, { preliminary: false, ...fields, state: CALL_STATES[type] });
  } else if (type === "start") {
    message.id = chunk.messageId;
  } else if (type === "start-step") {
    parts.push({ type: "step-start" });
  } else if (type === "reset-step") {
    parts.length = parts.findLastIndex((part) => part.type === "step-start") + 1;
  } else if (/^(text|reasoning)-/.test(type)) {
    const [kind, stage] = type.split("-");
    if (stage === "start") parts.push({ type: kind, text: "" });
    const part = parts.findLast((it) => it.type === kind);
    change(part, { text: part.text + (chunk.delta ?? ""), state: stage === "end" ? "done" : "streaming" });
  } else if (type === "error") {
    message.metadata.error = chunk.errorText;
  } else if (type === "finish") {
    Object.assign(message.metadata, chunk.messageMetadata);
  } else if (/^(data-|source-|file$)/.test(type)) {
    change(findOrAdd((part) => chunk.id && part.id === chunk.id, {}), chunk);
  }
}
