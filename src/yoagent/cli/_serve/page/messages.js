// Shows a chat's messages. Each part keeps its node until it changes.

import { callCard } from "./calls.js";
import { codeBlock } from "./code.js";
import { copyButton, el, icon, iconButton, link, setChildren } from "./dom.js";
import { showMarkdown } from "./markdown.js";
import { usageLine } from "./usage.js";

const PICTURE = /^data:image\/(png|jpeg|gif|webp);base64,/;
const ENDINGS = {
  stopped: "Stopped.",
  cut: "The reply reached its length limit.",
  refused: "The model declined to answer.",
};

const caches = new WeakMap();

/** The node for one aspect of `subject`. It is built again only when `stamp` changes. */
function cached(subject, aspect, stamp, build) {
  if (!caches.has(subject)) caches.set(subject, {});
  const cache = caches.get(subject);
  if (!cache[aspect] || cache[aspect].stamp !== stamp) {
    cache[aspect] = { stamp, node: build(cache[aspect]?.node) };
  }
  return cache[aspect].node;
}

export const textOf = (message) =>
  message.parts.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("\n\n");

export function showMessages(container, chat, edit) {
  const last = chat.messages.at(-1);
  const nodes = chat.messages.map((message) => {
    if (message.role === "user") return cached(message, "whole", 0, () => promptNode(message, edit));
    const stamp = message === last ? Symbol() : 0; // only the last one can change
    return cached(message, "whole", stamp, (old) => answerNode(old, message, chat));
  });
  setChildren(container, nodes);
}

export function fileNode(file) {
  const name = file.filename ?? file.mediaType;
  if (PICTURE.test(file.url)) return el("img.picture", { src: file.url, alt: file.filename ?? "An attached image" });
  if (!file.url.startsWith("data:")) return el("span.file", icon("file"), link(file.url, name));
  return el("a.file", { href: file.url, download: file.filename ?? "file" }, icon("file"), el("span", name));
}

function promptNode(message, edit) {
  const files = message.parts.filter((part) => part.type === "file");
  const text = textOf(message);
  return el(
    "article.prompt",
    { ariaLabel: "You" },
    files.length > 0 && el("div.files", files.map(fileNode)),
    el(
      "div.line",
      el("div.actions", iconButton("edit", "Edit", () => edit(message))),
      text && el("div.bubble", { dir: "auto" }, text),
    ),
  );
}

function answerNode(old, message, chat) {
  const node = old ?? el("article.answer", { ariaLabel: "Agent" });
  const isLast = message === chat.messages.at(-1);
  const isLive = isLast && chat.isRunning;
  const nodes = stepsOf(message).flatMap((parts) => stepNodes(parts, chat, isLast && !isLive));
  const stamp = `${isLive} ${isLast} ${message.metadata.status}`;
  const ending = cached(message, "ending", stamp, () => (isLive ? working() : endingNode(message, chat, isLast)));
  setChildren(node, [...nodes, ending]);
  node.ariaBusy = String(isLive);
  return node;
}

function stepsOf(message) {
  const steps = [[]];
  for (const part of message.parts) {
    if (part.type === "step-start") steps.push([]);
    else steps.at(-1).push(part);
  }
  return steps;
}

/** A step's content, then its sources, then what it took. */
function stepNodes(parts, chat, canDecide) {
  const has = (type) => parts.some((part) => part.type === type);
  const isShownBetter = (part) =>
    (part.type === "text" && has("data-output")) || (part.type.startsWith("tool-transfer_to_") && has("data-handoff"));
  const sources = parts.filter((part) => part.type.startsWith("source-"));
  const usage = parts.find((part) => part.type === "data-usage");
  return [
    ...parts.filter((part) => !isShownBetter(part)).map((part) => partNode(part, chat, canDecide)),
    sources.length > 0 && cached(sources[0], "sources", sources.length, () => sourcesNode(sources)),
    usage && cached(usage, "usage", 0, () => usageLine(usage.data)),
  ].filter(Boolean);
}

function partNode(part, chat, canDecide) {
  const isQuestion = part.state === "approval-requested" || part.state === "input-available";
  return cached(part, "part", `${part.version} ${isQuestion && canDecide}`, (old) => {
    if (part.toolCallId) return callCard(part, { canDecide, decide: chat.decide.bind(chat), old });
    if (part.type === "text") return prose(old ?? el("div.prose", { dir: "auto" }), part.text);
    if (part.type === "reasoning") return thinkingNode(old, part);
    if (part.type === "file") return el("div.files", fileNode(part));
    if (part.type === "data-output") return codeBlock(JSON.stringify(part.data, null, 2), "json", "output");
    if (part.type === "data-handoff") return el("div.handoff", icon("arrow"), "Handed to", el("b", part.data.to));
    return null;
  });
}

function prose(node, text) {
  showMarkdown(node, text);
  return node;
}

function thinkingNode(old, part) {
  const node = old ?? el("details.thinking", el("summary", el("span"), icon("chevron")), el("div.prose"));
  node.querySelector("span").textContent = part.state === "streaming" ? "Thinking…" : "Thinking";
  prose(node.lastChild, part.text);
  return node;
}

function sourcesNode(sources) {
  const items = sources.map((source, index) => {
    const host = /^https?:\/\/(?:[^/]*@)?(?:www\.)?([^/?#]+)/.exec(source.url ?? "")?.[1];
    const title = el("span.title", { title: source.providerMetadata?.yoagent?.quote ?? "" }, source.title ?? host);
    return el("li", link(source.url, el("span.number", `${index + 1}`), title, source.title && host && el("span.host", host)));
  });
  return el("ol.sources", { ariaLabel: "Sources" }, items);
}

const working = () => el("div.working", el("i"), el("i"), el("i"));

function endingNode(message, chat, isLast) {
  const { status, error } = message.metadata;
  const canGoOn = isLast && (status === "failed" || status === "stopped");
  const goOn = canGoOn && el("button.button", { onclick: () => chat.goOn() }, error ? "Try again" : "Continue");
  const regenerate = () => chat.isRunning || chat.regenerate(message);
  return el(
    "div.ending",
    error && el("div.error", icon("alert"), el("p", error), goOn),
    ENDINGS[status] && el("div.remark", ENDINGS[status], goOn),
    status !== "pending" &&
      el(
        "div.actions",
        textOf(message) && copyButton("Copy", () => textOf(message)),
        isLast && iconButton("redo", "Regenerate", regenerate),
      ),
  );
}
