// Code, coloured by the few rules that most languages share.

import { copyButton, el } from "./dom.js";

const KEYWORDS =
  "and as async await break case catch class const continue def default elif else enum except " +
  "export extends false False finally fn for from func function if impl import in interface is " +
  "lambda let match new nil None not null or pub raise return self struct switch this throw true " +
  "True try type use var while with yield";
const HASH_COMMENTS = /^(py|python|sh|bash|shell|zsh|toml|ya?ml|ruby|rb|r|dockerfile)$/;
const PLAIN = /^(|text|txt|plain|markdown|md|console|diff|html|xml)$/;
const LONGEST_COLOURED = 30_000;

function tokens(language) {
  const comment = HASH_COMMENTS.test(language) ? "(?<!\\S)#.*" : "(?<![:\\w])//.*";
  const string = `"(?:[^"\\\\\\n]|\\\\.)*"`;
  const kinds = [
    `(?<comment>${comment})`,
    `(?<key>${string}(?=: ))`,
    `(?<string>${string}|'(?:[^'\\\\\\n]|\\\\.)*')`,
    "(?<number>\\b\\d[\\d_.]*\\b)",
    `(?<keyword>\\b(?:${KEYWORDS.replaceAll(" ", "|")})\\b)`,
  ];
  return new RegExp(kinds.join("|"), "g");
}

export function highlighted(text, language) {
  const code = el("code");
  let end = 0;
  if (!PLAIN.test(language) && text.length <= LONGEST_COLOURED) {
    for (const match of text.matchAll(tokens(language))) {
      const kind = Object.keys(match.groups).find((name) => match.groups[name]);
      code.append(text.slice(end, match.index), el(`span.token-${kind}`, match[0]));
      end = match.index + match[0].length;
    }
  }
  code.append(text.slice(end));
  return el("pre", code);
}

export function codeBlock(text, language, label = language || "text") {
  const caption = el("figcaption", label, copyButton("Copy code", () => text));
  return el("figure.code", caption, highlighted(text, language.toLowerCase()));
}
