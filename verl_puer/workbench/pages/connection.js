// Requests to the server, and its work in the background.

const POLL_WHEN_BUSY = 300;
const POLL_WHEN_IDLE = 3000;
const data = JSON.parse(byId("data").textContent);
let state = null;
let poll;

async function call(path, body) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, options).catch(() => {
    throw new Error("`puer review` has stopped. Start it again, and open its new address. Your answers are saved.");
  });
  const result = await response.json().catch(() => ({ error: "Something went wrong. The terminal says what." }));
  if (!response.ok) throw Object.assign(new Error(result.error), { isConflict: response.status === 409 });
  return result;
}

const read = (view, query = {}) => call(`view/${view}?${new URLSearchParams(query)}`);

// Asks for a change, and returns whether it was made.
async function perform(action, body) {
  say();
  try {
    follow(await call(`do/${action}?tables=${data.tables}`, body));
    return true;
  } catch (error) {
    say(error.isConflict ? error.message : `That was not done. ${error.message}`, "warning");
    return false;
  }
}

function statusLine() {
  const answers = `${number(state.answered)} answered, ${number(state.unlearned)} since the last fit.`;
  if (state.refit) {
    const [value, max, stage] = state.refit;
    return [element("progress", { max, value }), `Refitting: ${stage}. You can go on working. ${answers}`];
  }
  if (state.error) return [element("span.warning", `The result could not be brought up to date. ${state.error}`)];
  const files = state.busy ? "Saving the result…" : `The result has ${counted(state.matches, "match", "matches")}.`;
  return state.answered || state.unlearned || state.busy ? [`${answers} ${files}`] : [];
}

// Shows the server's state, and the view anew if the result has changed.
function follow(now) {
  // After an update, the ids on the screen may name other records.
  if (now.tables !== data.tables) return location.reload();
  const before = state;
  state = now;
  byId("status").replaceChildren(...statusLine());
  byId("status").ariaBusy = now.busy;
  const hasRefitted = before?.refit && !now.refit;
  if (hasRefitted && !now.error) byId("message").replaceChildren("Refitted. ", link("refit", {}, "See what changed."));
  if (before && (before.version !== now.version || hasRefitted) && !app.holdsInput()) show();
  watch(now.busy ? POLL_WHEN_BUSY : POLL_WHEN_IDLE);
}

function watch(delay) {
  clearTimeout(poll);
  poll = setTimeout(() => read("status").then(follow, (error) => byId("status").replaceChildren(element("span.warning", error.message))), delay);
}

// A button that one slip of the hand cannot press twice.
function button(name, text, action, properties = {}) {
  let isRunning = false;
  async function onclick(event) {
    // After a click, Space must not press it again. A user of the keyboard keeps the focus.
    if (event.detail) event.currentTarget.blur();
    if (event.detail > 1 || isRunning) return;
    isRunning = true;
    await Promise.resolve(action()).finally(() => { isRunning = false; });
  }
  return element(name, text, { type: "button", onclick }, properties);
}
