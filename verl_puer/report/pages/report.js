// The report reads the data in its own file, and can change nothing.

const PAGE_SIZE = 25;
const data = JSON.parse(byId("data").textContent);
const records = Object.values(data.records);
const withRecords = (pair) => ({ ...pair, left: data.records[pair.left], right: data.records[pair.right] });
const withMembers = (cluster) => ({ ...cluster, members: cluster.members.map((member) => data.records[member]) });

function pageOf(items, query, describe, total = items.length) {
  const pages = Math.ceil(items.length / PAGE_SIZE);
  const page = Math.max(Math.min(Number.parseInt(query.page) || 1, pages), 1);
  return { items: items.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE).map(describe), page, pages, total, omitted: total - items.length };
}

function clusterOf(id) {
  const cluster = data.clusters.find((own) => own.id === id);
  if (cluster) return withMembers(cluster);
  const members = records.filter((record) => record.cluster === id);
  if (!members.length) throw new Error("This report does not hold that cluster.");
  return { id, doubt: null, size: members.length, members, golden: members[0].cells };
}

const readers = {
  overview: () => ({ html: data.overview, flagged: data.flagged.map(withRecords) }),
  clusters: (query) => pageOf(data.clusters, query, withMembers, data.totals.clusters),
  matches: (query) => pageOf(data.matches, query, withRecords, data.totals.matches),
  unmatched: (query) => pageOf(data.unmatched, query, ([record, nearest]) => ({ ...data.records[record], nearest }), data.totals.unmatched),
  cluster: (query) => clusterOf(Number(query.id)),
  search(query) {
    const terms = fold(query.q ?? "").split(/\s+/).filter(Boolean);
    const textOf = (record) => (record.text ??= fold([record.id, ...record.cells].join(" ")));
    const found = terms.length ? records.filter((record) => terms.every((term) => textOf(record).includes(term))) : [];
    if (records.length < data.totals.records) say(`This report holds ${number(records.length)} of the ${number(data.totals.records)} records. \`puer review\` searches them all.`);
    return pageOf(found, query, (record) => record);
  },
  record(query) {
    const record = records.find((own) => own.id === query.id);
    if (!record) throw new Error("This report does not hold that record.");
    const matches = data.matches.map(withRecords).filter((pair) => pair.left === record || pair.right === record);
    return { record, cluster: clusterOf(record.cluster), matches: matches.slice(-PAGE_SIZE).reverse() };
  },
};

const app = {
  fields: data.fields,
  read: (view, query) => readers[view](query),
  finishOverview(page) {
    const step = page.querySelector("#next a");
    if (!Object.hasOwn(views, step.hash.slice(2))) step.replaceWith(element("strong", step.textContent));
    page.querySelector("#next").append(element("p", "To correct or audit the result, run this in the run's folder:"), element("pre", "puer review ."));
  },
};

start(["Overview", "Clusters", "Matches", "Unmatched"]);
