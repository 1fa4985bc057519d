// Pairs to answer one by one: those that would teach the most, or a random audit.

// Each list keeps its pairs and its place while other views are open. Only `place` moves when going back.
const lists = { queue: { pairs: [], place: 0, seen: 0 }, audit: { pairs: [], place: 0, seen: 0 } };
const KEYS = { y: "yes", n: "no", s: "skip", b: "back", r: "refit" };
let isAnswering = false;

async function question(view, query) {
  const list = lists[view];
  if (list.place === list.seen) {
    // Pairs that were never shown are chosen anew, in the light of the answers so far.
    const found = await read(view, query);
    const current = list.pairs[list.seen];
    const isStill = current && (current.answer || found.pairs.some((pair) => pair.left.id === current.left.id && pair.right.id === current.right.id));
    list.pairs.splice(list.seen, Infinity, ...(isStill ? [current] : found.pairs.slice(0, 1)));
    list.progress = found;
  } else {
    // Its answer may have been changed in another view.
    list.pairs[list.place] = await read("pair", namesOf(list.pairs[list.place]));
  }
  return list.pairs[list.place];
}

// One step at a time, so that an answer always belongs to the pair on the screen.
async function step(name) {
  const [view] = here();
  const list = lists[view];
  if (isAnswering || document.body.ariaBusy === "true") return;
  document.body.ariaBusy = isAnswering = true;
  const pair = list.pairs[list.place];
  if (name === "refit") await perform("refit", {});
  else if (name === "back") list.place = Math.max(list.place - 1, 0);
  // Skipping a pair that has an answer only moves on.
  else if (pair && ((name === "skip" && pair.answer) || (await answerPair(pair, name, view === "audit")))) list.place++;
  list.seen = Math.max(list.seen, list.place);
  await show();
  isAnswering = false;
}

function questionCard(pair, keys) {
  const labels = { yes: "Yes", no: "No", skip: pair?.answer ? "Next" : "Skip", back: "Back", refit: "Refit" };
  const controls = keys.map((key) => button(`button.${KEYS[key]}`, [labels[KEYS[key]], element("kbd", key.toUpperCase())], () => step(KEYS[key]), { id: KEYS[key] }));
  // What the run thinks is left out, since it would sway the answer.
  const said = pair?.answer && element("header", badge(pair.answer === "skip" ? "you skipped it" : `you said ${pair.answer}`));
  return [element("p.controls", controls), pair && element("article.box", { id: "pair" }, said, comparison(pair))];
}

views.queue = async (query) => {
  const pair = await question("queue", query);
  return [
    heading("Are these the same?", "These are the pairs whose answers would teach the most. To measure the result instead, ", link("audit", {}, "audit it"), "."),
    questionCard(pair, ["y", "n", "s", "b", "r"]),
    !pair && element("p.box", "No pair is left to ask about."),
  ];
};

views.audit = async (query) => {
  const pair = await question("audit", query);
  const { done, size, round } = lists.audit.progress;
  const end = !pair && element("section.box", element("h2", done < size ? "No pair is left to draw." : "The audit is done."),
    element("p.controls", element("a.button.primary", "See the estimates", { href: address("overview") }),
      done >= size && element("a.button", `Audit ${round} more`, { href: address("audit", { size: done + round }) })));
  return [
    heading("Audit: are these the same?", "These pairs are drawn at random, matched or not, to measure precision and recall. Skip as few as you can."),
    element("p", { id: "audited" }, element("progress", { max: Math.max(size, done), value: done }), `${done} of ${Math.max(size, done)}`),
    questionCard(pair, ["y", "n", "s", "b"]),
    end,
  ];
};

addEventListener("keydown", (event) => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input")) return;
  // On a layout without Latin letters, the key's place counts.
  const letter = /^[a-z]$/i.test(event.key) ? event.key : event.code.replace(/^Key/, "");
  const name = KEYS[letter.toLowerCase()];
  if (Object.hasOwn(lists, here()[0]) && name && byId(name)) step(name);
});
