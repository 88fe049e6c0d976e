// What replies took: tokens, cache hits, cost and time.

import { el } from "./dom.js";

const whole = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

const tokensIn = (usage) => usage.input + usage.cacheRead + usage.cacheWrite;

function dollars(amount, isEstimate) {
  const digits = amount === 0 || amount >= 1 ? 2 : 4;
  return `${isEstimate ? "~" : ""}$${amount.toFixed(digits)}`;
}

export function usageLine(usage) {
  const input = tokensIn(usage);
  const cached = `${input ? Math.round((100 * usage.cacheRead) / input) : 0}% cached`;
  const fromCache = `${whole.format(usage.cacheRead)} read from the cache, ${whole.format(usage.cacheWrite)} written`;
  return el(
    "div.usage",
    { title: usage.model },
    el("span", `${whole.format(input)} in`),
    el("span", { title: fromCache }, cached),
    el("span", `${whole.format(usage.output)} out`),
    el("span", usage.costUsd === null ? "no price" : dollars(usage.costUsd, usage.costIsEstimate)),
    usage.seconds !== null && el("span", `${usage.seconds.toFixed(1)} s`),
  );
}

export function totals(messages) {
  const usages = messages.flatMap(({ parts }) => parts.filter((it) => it.type === "data-usage"));
  if (!usages.length) return "";
  const sum = (read) => usages.reduce((total, { data }) => total + read(data), 0);
  const tokens = `${short.format(sum((it) => tokensIn(it) + it.output))} tokens`;
  if (usages.some(({ data }) => data.costUsd === null)) return tokens;
  return `${tokens} · ${dollars(sum((it) => it.costUsd), usages.some(({ data }) => data.costIsEstimate))}`;
}
