// Markdown as nodes. HTML in it stays text, and an image becomes a link, so a model's words can
// neither run nor make the browser fetch anything. Depth and spans are bounded, to keep it quick.

import { codeBlock } from "./code.js";
import { el, link, setChildren } from "./dom.js";

const DEEPEST = 12;
const FENCE = /^( {0,3})(`{3,}(?=[^`]*$)|~{3,})\s*([\w+#.-]*)/;
const HEADING = /^ {0,3}(#{1,6})\s(.*)/;
const RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( {0,3})([-*+]|\d{1,9}[.)])( {1,4}|$)/;
const RULER_CELL = /^:?-+:?$/;

const INLINE = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /(?<!`)(?<ticks>`{1,3})(?!`)(?<code>[^]{1,1000}?)(?<!`)\k<ticks>(?!`)/,
    /(?<bang>!?)\[(?<label>[^[\]]{0,500})\]\((?<href>(?:[^\s()]|\([^\s()]{0,200}\)){1,2000})(?: "[^"]{0,200}")?\)/,
    /<(?<bracketed>https?:\/\/[^\s<>]{1,2000})>/,
    /(?<bare>https?:\/\/[^\s<>]{0,2000}[^\s<>.,;:!?)\]'"*_])/,
    /(?<stars>\*{2,3})(?![\s*])(?<starred>[^]{1,1000}?)(?<![\s\\])\k<stars>(?!\*)/,
    /\*(?![\s*])(?<slanted>[^]{1,1000}?)(?<![\s\\*])\*(?!\*)/,
    /(?<![\p{L}\p{N}_])(?<bars>_{1,3})(?![\s_])(?<barred>[^]{1,1000}?)(?<!\s)\k<bars>(?![\p{L}\p{N}_])/u,
    /~~(?!\s)(?<struck>[^]{1,1000}?)~~/,
    /(?<newline>\n)/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "gu",
);

/** Shows `text` in `node`. As text streams in, only the blocks that have changed are rebuilt. */
export function showMarkdown(node, text) {
  const before = node.shownBlocks ?? [];
  node.shownBlocks = blocksIn(text.split(/\r?\n/)).map((block, index) => {
    const source = block.lines.join("\n");
    const isSame = before[index]?.source === source;
    return isSame ? before[index] : { source, node: block.build(block.lines, 0) };
  });
  setChildren(node, node.shownBlocks.map((block) => block.node));
}

function blocksIn(lines) {
  const blocks = [];
  for (let start = 0; start < lines.length; ) {
    if (isBlank(lines[start])) {
      start += 1;
      continue;
    }
    const [build, end] = blockAt(lines, start);
    blocks.push({ build, lines: lines.slice(start, end) });
    start = end;
  }
  return blocks;
}

/** How to build the block that starts at this line, and where it ends. */
function blockAt(lines, start) {
  const line = lines[start];
  const first = (test, from = start + 1) => {
    while (from < lines.length && !test(lines[from], from)) from += 1;
    return from;
  };
  if (FENCE.test(line)) return [fenced, first((it) => closes(line, it)) + 1];
  if (HEADING.test(line)) return [heading, start + 1];
  if (RULE.test(line)) return [() => el("hr"), start + 1];
  if (QUOTE.test(line)) return [quote, first((it) => !QUOTE.test(it))];
  if (ITEM.test(line)) {
    const isSibling = (it) => ITEM.test(it) && !RULE.test(it) && isNumbered(it) === isNumbered(line);
    return [list, first((it) => !(isBlank(it) || it.startsWith("  ") || isSibling(it)))];
  }
  if (startsTable(lines, start)) return [table, first((it) => !it.includes("|"), start + 2)];
  const interrupts = (it) => [FENCE, HEADING, RULE, QUOTE, ITEM].some((kind) => kind.test(it));
  return [paragraph, first((it, at) => isBlank(it) || interrupts(it) || startsTable(lines, at))];
}

const isBlank = (line) => !line.trim();
const isNumbered = (line) => /^ *\d/.test(line);
const dedent = (line, width) => line.slice(Math.min(width, line.length - line.trimStart().length));

function closes(opening, line) {
  const fence = FENCE.exec(opening)[2];
  const text = line.trim();
  return text.length >= fence.length && text === fence[0].repeat(text.length);
}

function nested(lines, depth) {
  if (depth >= DEEPEST) return [el("p", lines.join("\n"))];
  return blocksIn(lines).map((block) => block.build(block.lines, depth + 1));
}

const paragraph = (lines) => el("p", inline(lines.map((line) => line.trim()).join("\n")));
const quote = (lines, depth) => el("blockquote", nested(lines.map((it) => it.replace(QUOTE, "")), depth));

function heading([line]) {
  const [, marks, text] = HEADING.exec(line);
  return el(`h${Math.min(marks.length + 1, 6)}`, inline(text.trim()));
}

function fenced([opening, ...lines]) {
  const [, indent, , language] = FENCE.exec(opening);
  if (lines.length && closes(opening, lines.at(-1))) lines.pop();
  return codeBlock(lines.map((line) => dedent(line, indent.length)).join("\n"), language);
}

function list(lines, depth) {
  const items = [];
  const outermost = ITEM.exec(lines[0])[1].length;
  let width = 0;
  for (const line of lines) {
    const marker = ITEM.exec(line);
    if (marker && marker[1].length <= outermost + 1) {
      width = marker[0].length;
      items.push([line.slice(width)]);
    } else {
      items.at(-1).push(dedent(line, width));
    }
  }
  const children = items.map((item) => el("li", nested(item, depth)));
  return isNumbered(lines[0]) ? el("ol", { start: parseInt(lines[0]) }, children) : el("ul", children);
}

function cellsIn(line) {
  const inner = line.trim().replace(/^\|/, "").replace(/(?<!\\)\|$/, "");
  return inner.split(/(?<!\\)\|/).map((cell) => cell.trim().replaceAll("\\|", "|"));
}

function startsTable(lines, at) {
  const [head, ruler = ""] = [lines[at], lines[at + 1]];
  if (!head.includes("|") || !ruler.includes("|")) return false;
  return cellsIn(ruler).every((cell) => RULER_CELL.test(cell));
}

function table([head, ruler, ...rows]) {
  const sides = cellsIn(ruler).map((it) => (!it.endsWith(":") ? "left" : it[0] === ":" ? "center" : "right"));
  const row = (line, tag) =>
    el("tr", cellsIn(line).map((cell, at) => el(`${tag}.${sides[at] ?? "left"}`, inline(cell))));
  const body = el("tbody", rows.map((line) => row(line, "td")));
  return el("div.table", el("table", el("thead", row(head, "th")), body));
}

function inline(text, depth = 0) {
  if (depth >= DEEPEST) return [text];
  const nodes = [];
  let end = 0;
  for (const match of text.matchAll(INLINE)) {
    nodes.push(text.slice(end, match.index), span(match.groups, depth + 1));
    end = match.index + match[0].length;
  }
  return [...nodes, text.slice(end)];
}

function span(found, depth) {
  if (found.escaped) return found.escaped;
  if (found.newline) return el("br");
  if (found.code) return el("code", found.code);
  if (found.slanted) return el("em", inline(found.slanted, depth));
  if (found.struck) return el("del", inline(found.struck, depth));
  if (found.bang) return link(found.href, `Image: ${found.label || found.href}`);
  if (found.href) {
    const isAddress = found.label.includes("://"); // which would become a link inside this one
    return link(found.href, ...(isAddress ? [found.label] : inline(found.label, depth)));
  }
  const address = found.bracketed ?? found.bare;
  if (address) return link(address, address);
  const marks = (found.stars ?? found.bars).length;
  const inner = inline(found.starred ?? found.barred, depth);
  return marks === 1 ? el("em", inner) : el("strong", marks === 2 ? inner : el("em", inner));
}
