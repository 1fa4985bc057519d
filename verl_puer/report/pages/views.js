// The views that the report and the workbench share. Each has an address, and takes its query.

const views = {
  async overview() {
    const { html, flagged } = await app.read("overview");
    // The package's template wrote this, and escaped every value.
    const page = element("div", { innerHTML: html });
    app.finishOverview(page);
    return [page, flagged.length > 0 && element("section", { id: "flagged" }, element("h2", "Known pairs to check"),
      element("p.quiet", "They stay in the matches. Correct any that are wrong in their file, and run again."), flagged.map(pairCard))];
  },

  async search(query) {
    const found = await app.read("search", query);
    return [heading("Search", query.q?.trim() ? `${counted(found.total, "record")} with all of these words.` : "Type a word or an id."),
      recordList(found.items), pager("search", query, found)];
  },

  async clusters(query) {
    const found = await app.read("clusters", query);
    return [heading("Clusters", `${number(found.total)} with several rows, the most doubtful first.`, legend()),
      found.items.map((cluster) => clusterCard(cluster, { controls: app.clusterControls?.(cluster) })), pager("clusters", query, found)];
  },

  async matches(query) {
    const found = await app.read("matches", query);
    return [heading("Matches", `${number(found.total)}, the least sure first.`, legend()), found.items.map(pairCard), pager("matches", query, found)];
  },

  async unmatched(query) {
    const found = await app.read("unmatched", query);
    return [heading("Unmatched", `${counted(found.total, "row")}, the nearest misses first.`),
      recordList(found.items, (record) => (record.nearest ? `at best ${record.nearest.toFixed(2)}` : "")), pager("unmatched", query, found)];
  },

  async cluster(query) {
    const cluster = await app.read("cluster", query);
    return [heading(`Cluster ${cluster.id}`, "Each row is compared with the merged record.", legend()), app.clusterEditor?.(cluster) ?? clusterCard(cluster)];
  },

  async record(query) {
    const { record, cluster, matches, candidates } = await app.read("record", query);
    const section = (title, pairs) => pairs?.length > 0 && [element("h2", title), pairs.map(pairCard)];
    return [heading(["Record ", element("bdi", record.id)], cluster.size > 1 ? "It is one entity with the rows below." : "It has no match.", legend()),
      clusterCard(cluster, { controls: app.clusterControls?.(cluster) }),
      section("Its likeliest pairs within the cluster", matches), section("Its best candidates elsewhere", candidates), app.recordControls?.(record)];
  },
};

let latest = 0;

function here() {
  const [view, query = ""] = location.hash.replace(/^#\/?/, "").split("?");
  return [view || "overview", Object.fromEntries(new URLSearchParams(query))];
}

async function show() {
  const [view, query] = here();
  const turn = ++latest;
  document.body.ariaBusy = true;
  let content;
  try {
    if (!Object.hasOwn(views, view)) throw new Error("There is no such page.");
    content = await views[view](query);
  } catch (error) {
    content = element("p.box.warning", error.message);
  }
  // A slow answer must not replace a later view.
  if (turn !== latest) return;
  document.querySelector("main").replaceChildren(element("div", content));
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.hash === address(view) ? "page" : null;
  if (document.activeElement !== byId("search")) byId("search").value = view === "search" ? (query.q ?? "") : "";
  document.body.ariaBusy = false;
}

function search(event) {
  event.preventDefault();
  // One search is one step in the history, however many keys it took.
  history[here()[0] === "search" ? "replaceState" : "pushState"](null, "", address("search", { q: byId("search").value }));
  show();
}

function start(tabs) {
  document.querySelector("nav").append(...tabs.map((tab) => link(tab.toLowerCase(), {}, tab)));
  byId("find").addEventListener("input", search);
  byId("find").addEventListener("submit", search);
  addEventListener("hashchange", () => {
    say();
    scrollTo(0, 0);
    show();
  });
  show();
}
