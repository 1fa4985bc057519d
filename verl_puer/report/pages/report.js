
const PAGE = 50;
const data = JSON.parse(byId("data").textContent);
const chance = (pair) => element("span", "badge", ["known", "reviewed", "rule"].includes(pair.source) ? pair.source : `probability ${pair.probability.toFixed(2)}` + (pair.source === "judge" ? `, by the judge, who graded it ${pair.grade} of 9` : ""));
let found = [];

function showMore() {
  const shown = byId("matches").childElementCount;
  byId("matches").append(...found.slice(shown, shown + PAGE).map((pair) => card(data.fields, pair, chance(pair))));
  byId("more").hidden = shown + PAGE >= found.length;
}

function search() {
  const terms = fold(byId("search").value).split(/\s+/).filter(Boolean);
  const text = (pair) => (pair.text ??= fold([pair.left_id, pair.right_id, textOf(pair.left), textOf(pair.right)].join(" ")));
  found = data.matches.filter((pair) => terms.every((term) => text(pair).includes(term)));
  if (byId("order").selectedIndex === 0) found.reverse();
  byId("found").textContent = `${found.length.toLocaleString("en")} of ${data.matches.length.toLocaleString("en")}`;
  byId("matches").replaceChildren();
  showMore();
}

for (const pair of data.flagged) {
  byId("flagged").append(card(data.fields, pair, chance(pair), ...pair.notes.map((note) => element("span", "badge warning", note))));
}
byId("search").addEventListener("input", search);
byId("order").addEventListener("change", search);
byId("more").addEventListener("click", showMore);
search();
