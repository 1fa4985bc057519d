
let state = { pairs: [] };
let busy = false;
const answered = [];

async function call(action, body) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(action, options).catch(() => {
    throw new Error("`puer review` has stopped. Start it again, and open its new address.");
  });
  const result = await response.json();
  if (!response.ok) throw new Error(result.error);
  return result;
}

async function answer(given) {
  const [pair] = state.pairs;
  if (!pair) return;
  await call("answer", { left_id: pair.left_id, right_id: pair.right_id, answer: given });
  const change = Number(given !== "skip") - Number(Boolean(pair.given) && pair.given !== "skip");
  state.answered += change;
  state.unused = Math.max(state.unused + change, 0);
  answered.push(Object.assign(state.pairs.shift(), { given }));
  if (!state.pairs.length) await actions.load();
}

const actions = {
  yes: () => answer("yes"),
  no: () => answer("no"),
  skip: () => answer("skip"),
  back: () => state.pairs.unshift(...answered.splice(-1)),
  load: async () => { state = await call("state"); },
  refit: async () => {
    const before = state.matches;
    byId("message").textContent = "Refitting…";
    await call("refit", {});
    await actions.load();
    byId("message").textContent = `Refitted: ${state.matches} matches, from ${before}.`;
  },
};

// One action at a time, so that an answer always belongs to the pair on the screen.
async function act(name) {
  if (busy) return;
  document.body.ariaBusy = busy = true;
  byId("message").textContent = byId("message").className = "";
  try {
    await actions[name]();
    const [pair] = state.pairs;
    const labels = pair?.given ? [element("span", "badge", `you said ${pair.given}`)] : [];
    byId("pair").replaceChildren(pair ? card(state.fields, pair, ...labels) : element("p", "", "No pair is left to ask about."));
    byId("progress").textContent = `${state.answered} answered, ${state.unused} since the last fit. The result has ${state.matches} matches.`;
  } catch (error) {
    byId("message").className = "warning";
    byId("message").textContent = `That was not done. ${error.message}`;
  }
  document.body.ariaBusy = busy = false;
}

const buttons = [...document.querySelectorAll("button")];
for (const button of buttons) button.addEventListener("click", () => act(button.id));
document.addEventListener("keydown", (event) => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  buttons.find((button) => button.dataset.key === event.key.toLowerCase())?.click();
});
act("load");
