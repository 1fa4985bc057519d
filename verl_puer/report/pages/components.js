// The parts of a view. `app` says where the data comes from, and which controls there are.

const byId = (id) => document.getElementById(id);
const number = (count) => count.toLocaleString("en");
const counted = (count, noun, plural = `${noun}s`) => `${number(count)} ${count === 1 ? noun : plural}`;
const address = (view, query = {}) => `#/${view}${Object.keys(query).length ? "?" : ""}${new URLSearchParams(query)}`;
const link = (view, query, ...parts) => element("a", { href: address(view, query) }, parts);
const recordLink = (record) => link("record", { id: record.id }, element("bdi", record.id));
const clusterLink = (id) => link("cluster", { id }, `cluster ${id}`);
const badge = (text, kind = "plain") => element(`span.badge.${kind}`, text);
const plainCells = (cells) => cells.map((cell) => element("bdi", folded(cell)));
const filledFields = (records) => app.fields.map((_, field) => field).filter((field) => records.some((record) => record.cells[field]));

const DECIDERS = { known: "a known pair", reviewed: "reviewed", rule: "by a rule", judge: "by the judge", models: "by the models" };

function verdict(pair) {
  const isGiven = ["known", "reviewed", "rule"].includes(pair.by);
  return [
    badge(pair.match ? "match" : "no match", pair.match ? "yes" : "no"),
    badge(DECIDERS[pair.by]),
    !isGiven && badge(pair.probability === null ? "never compared" : `probability ${pair.probability.toFixed(2)}`),
    pair.grade !== null && badge(`the judge's grade: ${pair.grade} of 9`),
    pair.notes?.map((note) => badge(note, "warning")),
  ];
}

// Two records side by side, with a line for each field.
function comparison({ left, right }) {
  const marked = [markedCells(left.cells, right.cells), markedCells(right.cells, left.cells)];
  const line = (name, values) => element("div.line", element("span.name", element("bdi", name)), values.map((value) => element("span.value", value)));
  return element("div.comparison",
    line("id", [left, right].map(recordLink)),
    filledFields([left, right]).map((field) => line(app.fields[field], marked.map((cells) => cells[field]))));
}

function pairCard(pair) {
  return element("article.box.pair",
    element("header", verdict(pair), app.pairControls?.(pair)),
    comparison(pair),
    pair.reasons && element("p.quiet", pair.reasons.join(" ")));
}

// Records in rows, and fields in columns. Each row has a `head` and `cells`.
function recordTable(rows, fields) {
  const head = element("tr", element("td"), fields.map((field) => element("th", { scope: "col" }, element("bdi", app.fields[field]))));
  const body = rows.map((row) => element(row.isGolden ? "tr.golden" : "tr",
    element("th", { scope: "row" }, row.head), fields.map((field) => element("td", row.cells[field]))));
  return element("div.scrolls", { tabIndex: 0 }, element("table.records", head, body));
}

function recordList(records, note = (record) => clusterLink(record.cluster)) {
  const rows = records.map((record) => ({ head: [recordLink(record), element("small", note(record))], cells: plainCells(record.cells) }));
  return records.length > 0 && element("div.box", recordTable(rows, filledFields(records)));
}

// A cluster's merged record, above its rows with what differs from `against` marked. `choose` makes a control for a row.
function clusterCard(cluster, { choose, controls, against = cluster.golden } = {}) {
  const rows = cluster.members.map((record) => ({ head: [choose?.(record), recordLink(record)], cells: markedCells(record.cells, against) }));
  const hidden = cluster.size - cluster.members.length;
  return element("article.box.cluster",
    element("header", element("h3", clusterLink(cluster.id)), badge(counted(cluster.size, "row")),
      cluster.doubt !== null && badge(`doubt ${cluster.doubt.toFixed(2)}`, cluster.doubt > 0.3 ? "warning" : "plain"), controls),
    recordTable([...(cluster.size > 1 ? [{ head: "merged", cells: plainCells(cluster.golden), isGolden: true }] : []), ...rows], filledFields(cluster.members)),
    hidden > 0 && element("p.quiet", `${counted(hidden, "more row")}, which clusters.csv lists.`));
}

// Links to the pages before and after one of a list. `omitted` counts what a report has no room for.
function pager(view, query, { page, pages, omitted }) {
  const to = (number, text) => number >= 1 && number <= pages && element("a.button", text, { href: address(view, { ...query, page: number }) });
  return [
    pages > 1 && element("p.controls", to(page - 1, "Previous"), element("span.quiet", `Page ${number(page)} of ${number(pages)}`), to(page + 1, "Next")),
    omitted > 0 && element("p.quiet", `${number(omitted)} more did not fit in this file. \`puer review\` shows them all.`),
  ];
}

const heading = (title, ...explanation) => [element("h1", title), element("p.quiet", explanation)];
const legend = () => [" ", element("mark", "Marked"), " words differ, and ", element("mark.moved", "underlined"), " ones stand in another place."];

function say(text = "", kind = "") {
  Object.assign(byId("message"), { textContent: text, className: kind });
}
