"use strict";
// A pair of records side by side. Their text only ever goes into text nodes.

const WORD = /([\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]|(?<![.\d])\d+[.,]\d\d?(?![.\d])|\p{N}+|[^\P{L}\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]+\p{M}*)/u;
const byId = (id) => document.getElementById(id);
const fold = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
const foldWord = (word) => (/^\d+[.,]\d+$/.test(word) ? String(Number(word.replace(",", "."))) : fold(word).replace(/^0+(?=\d)/, ""));
const textOf = (record) => record.map(([, cell]) => cell).join(" ");
const wordsOf = (record) => new Set(textOf(record).split(WORD).filter((_, at) => at % 2).map(foldWord));

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

// Marks the words that are nowhere in the other record.
function highlighted(text, others) {
  const parts = text.split(WORD).map((part, at) => (at % 2 && !others.has(foldWord(part)) ? element("mark", "", part) : part));
  return element("bdi", "", ...parts);
}

function card(fields, pair, ...labels) {
  const sides = [["left", wordsOf(pair.right)], ["right", wordsOf(pair.left)]];
  const row = (cells) => element("tr", "", ...cells.flatMap(([name, ...value]) => [element("th", "", name), element("td", "", ...value)]));
  const table = element("table", "", row(sides.map(([side]) => ["id", element("bdi", "quiet", pair[`${side}_id`])])));
  for (const line of fields) {
    const values = sides.map(([side]) => pair[side].filter(([name]) => line[side].includes(name)).map(([, cell]) => cell).join(" · "));
    if (values.some(Boolean)) {
      table.append(row(sides.map(([side, others], at) => [line[side].join(" · "), highlighted(values[at], others)])));
    }
  }
  return element("article", "", element("header", "", ...labels), table);
}
