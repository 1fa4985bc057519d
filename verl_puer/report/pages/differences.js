"use strict";
// Marks where one text differs from another. Users' text only ever goes into text nodes.

// A character of a script without spaces, an amount, a number, a word, or a sign that can tell two things apart.
const TOKEN = /([\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]\p{M}*|(?<![.\d])\d+[.,]\d\d?(?![.\d])|\p{N}+|(?:[^\P{L}\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]\p{M}*)+|[+#\p{So}])/u;
// Accents, the vowel points of Hebrew and Arabic, Arabic's stretching stroke, the nukta, and invisible characters.
const OPTIONAL = /[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u064b-\u065f\u0670\u0640\u093c\p{Default_Ignorable_Code_Point}]/gu;
// Past this many steps, all that lies between two texts' common ends counts as different.
const MAX_ALIGNMENT_STEPS = 4_000_000;
// An unmarked stretch of a long text is folded away, but for this many characters at each end.
const CONTEXT = 120;

const fold = (text) => text.normalize("NFKD").replace(OPTIONAL, "").toUpperCase().toLowerCase().replaceAll("ς", "σ")
  .replace(/[\u30a1-\u30f6]/g, (kana) => String.fromCharCode(kana.charCodeAt(0) - 0x60));
const foldToken = (token) => (/^\d{1,12}[.,]\d+$/.test(token) ? String(Number(token.replace(",", "."))) : fold(token).replace(/^0+(?=\d)/, ""));
const tokensOf = (text) => text.split(TOKEN).filter((_, at) => at % 2).map(foldToken);

// Makes an element. `name` is a tag and its classes, as in "p.quiet", and a plain object sets properties.
function element(name, ...parts) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const part of parts.flat(Infinity)) {
    if (part instanceof Node || (typeof part === "string" && part)) node.append(part);
    else if (part?.constructor === Object) Object.assign(node, part);
  }
  return node;
}

// Returns which of the tokens are in their longest common subsequence with the others.
function inCommon(tokens, others) {
  let start = 0;
  let end = 0;
  const most = Math.min(tokens.length, others.length);
  while (start < most && tokens[start] === others[start]) start++;
  while (start + end < most && tokens.at(-1 - end) === others.at(-1 - end)) end++;
  const isCommon = tokens.map((_, at) => at < start || at >= tokens.length - end);
  const [own, theirs] = [tokens, others].map((all) => all.slice(start, all.length - end));
  if (own.length * theirs.length > MAX_ALIGNMENT_STEPS) return isCommon;

  const lengths = Array.from({ length: own.length + 1 }, () => new Uint16Array(theirs.length + 1));
  for (let a = own.length - 1; a >= 0; a--) {
    for (let b = theirs.length - 1; b >= 0; b--) {
      lengths[a][b] = own[a] === theirs[b] ? lengths[a + 1][b + 1] + 1 : Math.max(lengths[a + 1][b], lengths[a][b + 1]);
    }
  }
  for (let a = 0, b = 0; a < own.length && b < theirs.length; ) {
    if (own[a] === theirs[b]) [isCommon[start + a], a, b] = [true, a + 1, b + 1];
    else if (lengths[a + 1][b] >= lengths[a][b + 1]) a++;
    else b++;
  }
  return isCommon;
}

function folded(text) {
  const characters = text.length > 3 * CONTEXT ? [...text] : [];
  if (characters.length <= 3 * CONTEXT) return text;
  const [first, hidden, last] = [[0, CONTEXT], [CONTEXT, -CONTEXT], [-CONTEXT]].map((range) => characters.slice(...range).join(""));
  const more = element("button.more", "…", { title: "Show the rest", onclick: () => more.replaceWith(hidden) });
  return [first, more, last];
}

// Returns a record's cells, with the tokens marked that the other record lacks, or has in another place.
function markedCells(cells, otherCells) {
  const others = otherCells.map(tokensOf);
  // A short token in another field is a coincidence.
  const inAnyField = new Set(others.flat().filter((token) => token.length > 2));
  return cells.map((cell, field) => {
    const tokens = tokensOf(cell);
    const inField = new Set(others[field]);
    // A blank disagrees with nothing.
    const isCommon = otherCells[field].trim() ? inCommon(tokens, others[field]) : tokens.map(() => true);
    const parts = [""];
    cell.split(TOKEN).forEach((part, at) => {
      const token = tokens[(at - 1) / 2];
      if (at % 2 === 0 || isCommon[(at - 1) / 2]) parts[parts.length - 1] += part;
      else parts.push(element(inField.has(token) || inAnyField.has(token) ? "mark.moved" : "mark", part), "");
    });
    return element("bdi", parts.map((part) => (typeof part === "string" ? folded(part) : part)));
  });
}
