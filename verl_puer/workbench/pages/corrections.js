// Controls that correct a pair or a cluster, wherever it is shown.

const namesOf = (pair) => ({ left: pair.left.id, right: pair.right.id });

// Saves an answer. If another tab has given one, the pair takes that instead.
async function answerPair(pair, answer, audit = false) {
  const isSaved = await perform("answer", { ...namesOf(pair), answer, was: pair.answer, audit });
  pair.answer = isSaved ? answer : await read("pair", namesOf(pair)).then((now) => now.answer, () => pair.answer);
  return isSaved;
}

function pairControls(pair) {
  const controls = element("span.controls");
  const choice = (answer, text) => button(`button.${answer}`, text, async () => {
    await answerPair(pair, answer);
    controls.replaceWith(pairControls(pair));
  }, { ariaPressed: pair.answer === answer });
  controls.append(link("pair", namesOf(pair), "Why?"), ...(pair.by === "known" ? [] : [choice("yes", "Same"), choice("no", "Different")]));
  return controls;
}

async function regroup(cluster, done, { chosen = [], into } = {}) {
  if (!(await perform("regroup", { cluster: cluster.id, version: cluster.version, chosen, into: into?.id, into_version: into?.version }))) return;
  // A merged cluster's number may be retired, so its page is found through a row that stays.
  const stays = cluster.members.find((record) => !chosen.includes(record.id)) ?? cluster.members[0];
  if (here()[0] === "cluster") history.replaceState(null, "", address("cluster", { record: stays.id }));
  for (const input of document.querySelectorAll("main input")) Object.assign(input, input.type === "checkbox" ? { checked: false } : { value: "" });
  byId("message").replaceChildren(`${done} `, link("answers", {}, "Undo it under Answers."));
}

const confirmButton = (cluster) => cluster.size > 1 && cluster.size === cluster.members.length
  && button("button.yes", "All the same", () => regroup(cluster, `Cluster ${cluster.id} is confirmed.`));

const clusterControls = (cluster) => element("span.controls", confirmButton(cluster), element("a.button", "Split, merge or move", { href: address("cluster", { id: cluster.id }) }));

function clusterEditor(cluster) {
  const chosen = () => [...editor.querySelectorAll("input:checked")].map((box) => box.value);
  const choose = (record) => element("input", { type: "checkbox", value: record.id, ariaLabel: `Choose ${record.id}` });
  const withChosen = (action) => () => (chosen().length && chosen().length < cluster.size ? action() : say("Tick some of the rows first, but not all.", "warning"));
  const merge = (into) => regroup(cluster, `Clusters ${cluster.id} and ${into.id} are merged.`, { into });
  const move = (into) => regroup(cluster, `${counted(chosen().length, "row")} moved to cluster ${into.id}.`, { chosen: chosen(), into });
  const joinButtons = (target) => [
    button("button", "Merge", async () => { const into = await target(); return into && merge(into); }),
    cluster.size > 1 && button("button", "Move the ticked rows to it", withChosen(async () => { const into = await target(); return into && move(into); })),
  ];
  const other = element("input", { id: "other", placeholder: "A record's id", ariaLabel: "The id of a record of another cluster" });
  const named = () => read("cluster", { record: other.value }).catch((error) => say(error.message, "warning"));
  const split = button("button.no", "Split off the ticked rows", withChosen(() => regroup(cluster, `${counted(chosen().length, "row")} split off.`, { chosen: chosen() })));

  const editor = element("div",
    clusterCard(cluster, cluster.size > 1 ? { choose, controls: element("span.controls", confirmButton(cluster), split) } : {}),
    cluster.neighbours.length > 0 && element("h2", "The nearest other clusters"),
    cluster.neighbours.map((near) => clusterCard({ ...near, doubt: null }, {
      against: cluster.golden,
      controls: [badge(`at best ${near.probability.toFixed(2)} with this one`), element("span.controls", joinButtons(() => near))],
    })),
    element("h2", "Any other cluster"),
    element("p.controls", other, joinButtons(named)));
  return editor;
}

function recordControls(record) {
  const other = element("input", { id: "other", placeholder: "Another record's id", ariaLabel: "Another record's id", required: true });
  function onsubmit(event) {
    event.preventDefault();
    location.hash = address("pair", { left: record.id, right: other.value });
  }
  return [element("h2", "Compare it with any record"), element("form.controls", { onsubmit }, other, element("button", "Compare"))];
}
