// A tool call as a card, with its question if it waits for the user.

import { awaitsPage, awaitsUser } from "./chat.js";
import { highlighted } from "./code.js";
import { el, icon } from "./dom.js";

const LONGEST_RESULT = 50_000;

const toolName = (call) => call.type.slice("tool-".length);
const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

// A character that is invisible, or reorders its neighbours, could disguise what is being approved.
const revealed = (text) =>
  text.replace(/(?![\n\t])[\p{Cc}\p{Cf}]/gu, (it) => `\\u{${it.codePointAt(0).toString(16)}}`);

function statusOf(call) {
  if (call.state === "approval-responded") {
    return call.approval.approved ? ["running", "spinner", "Approved"] : ["denied", "cross", "Denied"];
  }
  if (call.state === "output-denied") return ["denied", "cross", "Denied"];
  if (call.state === "output-error") return ["failed", "alert", "Failed"];
  if (call.state === "output-available" && !call.preliminary) return ["done", "check", "Done"];
  return ["running", "spinner", "Running"];
}

function argumentList(call) {
  if (!call.input) return el("pre", call.rawInput?.slice(-2000));
  const rows = Object.entries(call.input).flatMap(([name, value]) => [
    el("dt", revealed(name)),
    el("dd", revealed(asText(value))),
  ]);
  return rows.length > 0 && el("dl", rows);
}

function resultOf(call) {
  const result = call.errorText ?? call.output;
  if (result === undefined) return null;
  const text = asText(result);
  const shown = text.length > LONGEST_RESULT ? `${text.slice(0, LONGEST_RESULT)}\n…` : text;
  const label = call.errorText ? "Error" : call.preliminary ? "Progress" : "Result";
  return el("div.result", el("h3", label), highlighted(shown, typeof result === "string" ? "" : "json"));
}

export function callCard(call, { canDecide, decide, old }) {
  if (awaitsUser(call)) return question(call, canDecide, decide);
  const [kind, symbol, words] = statusOf(call);
  const values = Object.values(call.input ?? {}).map((it) => (typeof it === "string" ? it : JSON.stringify(it)));
  const gist = call.preliminary ? call.output.trim().split("\n").at(-1) : values.join(", ");
  const summary = el(
    "summary",
    el("span.symbol", icon(symbol)),
    el("span.name", toolName(call)),
    el("span.gist", gist.slice(0, 200)),
    el("span.state", words),
    icon("chevron"),
  );
  const body = el("div.body", argumentList(call), resultOf(call));
  return el(`details.call.${kind}`, { open: Boolean(old?.open) }, summary, body);
}

function question(call, canDecide, decide) {
  const isForPage = awaitsPage(call);
  const label = isForPage ? "Result" : "Reason for denying";
  const field = el("input", { ariaLabel: label, placeholder: isForPage ? "Its result" : "Reason, if you deny" });
  const respond = (approved) => ({ state: "approval-responded", approval: { approved, reason: field.value } });
  const answer = () => ({ state: "output-available", output: field.value });
  const button = (name, words, decision) =>
    el(name, { type: "button", onclick: () => decide(call, decision()) }, words);

  const buttons = isForPage
    ? [field, button("button.button.primary", "Answer", answer)]
    : [
        button("button.button.primary", "Approve", () => respond(true)),
        button("button.button", "Deny", () => respond(false)),
        field,
      ];
  field.onkeydown = (event) => {
    if (event.key === "Enter" && !event.isComposing) decide(call, isForPage ? answer() : respond(false));
  };
  const words = isForPage ? "Needs your answer" : "Needs approval";
  return el(
    "div.call.asking",
    { tabIndex: -1, role: "group", ariaLabel: `${toolName(call)}: ${words}` },
    el("div.head", el("span.symbol", icon("shield")), el("span.name", toolName(call)), el("span.state", words)),
    el("div.body", argumentList(call)),
    el("fieldset", { disabled: !canDecide }, buttons),
  );
}
