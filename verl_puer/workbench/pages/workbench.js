// The views that need the server, and the start of the application.

const megabytes = (size) => (size < 1e5 ? `${Math.ceil(size / 1e3)} kB` : `${(size / 1e6).toFixed(1)} MB`);

function contributions(fields) {
  const most = Math.max(1, ...fields.map(([, amount]) => Math.abs(amount)));
  return fields.map(([name, amount]) => {
    const bar = element(amount < 0 ? "span.bar.no" : "span.bar.yes");
    const width = (50 * Math.abs(amount)) / most;
    Object.assign(bar.style, { width: `${width}%`, marginInlineStart: `${amount < 0 ? 50 - width : 50}%` });
    return element("div.line.weight", element("span.name", element("bdi", name)), element("span.axis", bar), `${amount < 0 ? "−" : "+"}${Math.abs(amount).toFixed(1)}`);
  });
}

views.pair = async (query) => {
  const pair = await read("pair", query);
  // This part needs the run's models, which may take a while to load.
  const why = element("section.box", { id: "why" }, element("p.quiet", "Weighing the fields…"));
  read("pair", { ...query, why: 1 }).then(
    ({ reasons, fields }) => why.replaceChildren(element("h2", "Why"), element("p", reasons.join(" ")), ...contributions(fields),
      element("p.quiet", "Each bar is a field's weight for or against a match, in log-odds. Fields overlap, so they do not add up.")),
    (error) => why.replaceChildren(element("p.warning", error.message)));
  return [heading("A pair", "They are in ", clusterLink(pair.left.cluster), pair.left.cluster !== pair.right.cluster && [" and ", clusterLink(pair.right.cluster)], ".", legend()), pairCard(pair), why];
};

views.answers = async (query) => {
  const found = await read("answers", query);
  const undo = (answer) => button("button", "Undo", async () => {
    if (await perform("undo", { id: answer.id })) for (const list of Object.values(lists)) Object.assign(list, { pairs: [], place: 0, seen: 0 });
    await show();
  });
  function card(answer) {
    const said = answer.pair ? `you said ${answer.answer}` : answer.groups.length > 1 ? "you set these groups apart" : "you made these one entity";
    const controls = answer.pair ? pairControls(answer.pair) : element("span.controls");
    const rows = answer.groups?.flatMap((group, at) => group.members.map((record) => ({ ...record, group: `group ${at + 1}, of ${counted(group.size, "row")}` })));
    return element("article.box.answer",
      element("header", badge(said, answer.pair && answer.answer !== "skip" ? answer.answer : "plain"), answer.audit && badge("audit"),
        element("span.quiet", answer.time && new Date(answer.time).toLocaleString()), controls, undo(answer)),
      answer.pair ? comparison(answer.pair) : recordList(rows, (record) => record.group).firstChild);
  }
  return [heading("Your answers", found.total ? `${number(found.total)}, the latest first. The result obeys them, and a refit learns from them.` : "There are none yet."),
    found.items.map(card), pager("answers", query, found)];
};

views.refit = async (query) => {
  const [found, now] = await Promise.all([read("refit", query), read("status")]);
  const start = button("button.primary", "Refit now", () => perform("refit", {}).then(show), { id: "start", disabled: Boolean(now.refit) });
  const tab = ([name, count]) => element(name === found.list ? "a.button.chosen" : "a.button", `${name}: ${number(count)}`, { href: address("refit", { list: name }) });
  return [
    heading("Refit", "A refit trains again with your answers, so that they also mend pairs that you have not seen. The earlier result is kept."),
    element("p.controls", start, element("span.quiet", `${counted(now.unlearned, "answer")} since the last fit.`)),
    found.counts && [element("h2", "What the last refit changed"), element("p.controls", { id: "changes" }, Object.entries(found.counts).map(tab)),
      found.items.map((item) => (item.members ? clusterCard(item) : pairCard(item))), pager("refit", { list: found.list }, found)],
  ];
};

views.files = async () => {
  const { files } = await read("files");
  const row = ({ name, size }) => element("tr", element("td", element("a", name, { href: `files/${name}`, download: name })), element("td.quiet", megabytes(size)));
  return [heading("Files", "They are also in the run's folder, and are rewritten after each answer."), element("div.box", element("table", files.map(row)))];
};

const app = {
  fields: data.fields,
  read,
  pairControls,
  clusterControls,
  clusterEditor,
  recordControls,
  finishOverview() {},
  // A view is not drawn anew under the hands of someone who is using it.
  holdsInput: () => ["queue", "audit", "matches", "clusters"].includes(here()[0]) || [...document.querySelectorAll("main input")].some((input) => (input.type === "checkbox" ? input.checked : input.value)),
};

start(["Overview", "Clusters", "Matches", "Unmatched", "Queue", "Audit", "Answers", "Refit", "Files"]);
watch(0);
