// Polls the dashboard every two seconds, and updates the page.
import {showClients} from "./clients.js";
import {byId, element, fill, fillCharts, fillOptions, fillTable, fillTiles, setText} from "./dom.js";
import {forgetThreshold, showDetection} from "./threshold.js";

const PAUSE_MS = 2000, PATIENCE_MS = 30000, TRAINING = 2, FEW_CLIENTS = 6;
let stamps = {}, shown = {}, offered, timer, turn = 0, logTurn = 0;

const chosenRun = () => new URLSearchParams(location.hash.slice(1)).get("run") ?? "";
const linkTo = (run) => `#${new URLSearchParams({run})}`;

async function ask(path, query) {
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, {signal: AbortSignal.timeout(PATIENCE_MS)});
  if (!response.ok) throw Object.assign(new Error(await response.text()), {isRefusal: true});
  return response.json();
}

const showPart = {
  rounds(charts) {
    fillCharts(byId("round-charts"), charts);
    byId("no-rounds").hidden = charts.length > 0;
  },
  detection: showDetection,
  circuit(content) {
    byId("circuit-card").hidden = !content;
    if (!content) return;
    setText("circuit-note", content[0]);
    byId("circuit").innerHTML = content[1].svg;  // drawn from gate names and numbers alone
  },
  compared(charts) {
    byId("compared-card").hidden = !charts.length;
    fillCharts(byId("compared-charts"), charts);
  },
};

function showStatus(status) {
  document.title = `${status.headline} · qfraud`;
  byId("run").classList.toggle("is-empty", !status.tiles);
  byId("status").className = `card wide ${status.tone}`;
  for (const id of ["state", "headline", "detail"]) setText(id, status[id]);
  byId("stages").hidden = !status.tiles;
  [...byId("stages").children].forEach((stage, place) => {
    const partly = place === TRAINING ? status.progress : 0.35;
    const done = place < status.stage ? 1 : place === status.stage ? partly : 0;
    stage.style.setProperty("--done", `${100 * done}%`);
    stage.classList.toggle("now", place === status.stage);
  });
  fillTiles(byId("tiles"), status.tiles ?? []);
  fill(byId("troubles"), status.troubles.map(([tone, text]) => element("span", `trouble ${tone}`, text)));
}

// A server exits soon after its run, so the page takes a copy of the model while it can.
async function offerFiles(name, results) {
  const offer = `${results} ${name}`;
  if (offered === offer) return;
  offered = offer;
  for (const link of document.querySelectorAll("[data-file]")) {
    URL.revokeObjectURL(link.href);
    link.removeAttribute("download");
    link.href = `files/${link.dataset.file}?${new URLSearchParams({run: name})}`;
  }
  if (!results) return;
  const link = byId("model");
  const model = await fetch(link.href).then((reply) => reply.ok && reply.blob()).catch(() => null);
  if (model && offer === offered) Object.assign(link, {href: URL.createObjectURL(model), download: link.dataset.file});
}

function showRun(name, run) {
  offerFiles(name, run.results);
  showStatus(run.status);
  byId("run").classList.toggle("has-few-clients", run.clients.length <= FEW_CLIENTS);
  showClients(run.clients, run.status.state === "running");
  setText("no-rounds", run.is_private ? "Rounds are not evaluated: that would cost privacy budget." : "No round has been evaluated yet.");
  byId("privacy-card").hidden = !run.privacy.length;
  fillTable(byId("privacy"), null, run.privacy);
  byId("jobs-card").hidden = !run.jobs.rows.length;
  fillTable(byId("jobs"), run.jobs.header, run.jobs.rows);
  setText("jobs-note", run.jobs.notes.join(" "));
  byId("log-card").hidden = !run.log;
  fillOptions(byId("log-client"), "All clients", run.clients.map((client) => client.name).sort());
}

function showComparison({header, runs, note, differences}) {
  document.title = `${runs.length} runs · qfraud`;
  setText("run-count", `${runs.length} runs`);
  setText("comparison-note", note);
  fillTable(byId("runs"), header, runs.map((run) => {
    const swatch = element("span", "swatch"), link = element("a", "", run.name);
    swatch.style.background = run.colour;
    link.href = linkTo(run.name);
    return [element("span", "", swatch, link), element("span", `pill ${run.tone}`, run.state), ...run.cells];
  }));
  byId("differences-card").hidden = !differences.rows.length;
  fillTable(byId("differences"), differences.header, differences.rows);
}

function show(view) {
  const logHasGrown = view.run?.log && view.run.log !== shown.run?.log;
  shown = view;
  byId("run").hidden = !view.run;
  byId("comparison").hidden = !view.comparison;
  byId("downloads").hidden = !view.run?.results;
  byId("run-choice").hidden = view.names.length < 2;
  setText("run-name", view.names.length < 2 ? view.name : "");
  fillOptions(byId("run-choice"), "Compare all runs", view.names);
  byId("run-choice").value = view.name ?? "";
  if (view.run) showRun(view.name, view.run);
  else showComparison(view.comparison);
  for (const [name, {stamp, content}] of Object.entries((view.run ?? view.comparison).parts)) {
    showPart[name](content);
    stamps[name] = stamp;
  }
  if (logHasGrown) showLog();
}

async function showLog() {
  const request = ++logTurn;
  const filters = {kind: byId("log-kind").value, client: byId("log-client").value, text: byId("log-text").value};
  const lines = await ask("api/log", {run: shown.name, ...filters}).catch(showOffline);
  if (!lines || request !== logTurn) return;
  const items = lines.map((line) => {
    const time = element("time", "", new Date(1000 * line.time).toTimeString().slice(0, 8));
    return element("li", line.level, time, element("span", "", line.message));
  });
  fill(byId("log"), items.length ? items : [element("li", "note", "No line passes these filters.")]);
}

function showOffline(error) {
  const hasEnded = ["finished", "failed", "stopped"].includes(shown.run?.status.state);
  const gone = hasEnded
    ? "The dashboard has closed. The run's files are in its folder, which qfraud dashboard can show again."
    : "No contact with the dashboard, so what you see is out of date. Trying again…";
  document.body.classList.toggle("is-offline", Boolean(error));
  byId("offline").hidden = !error;
  setText("offline", error?.isRefusal ? error.message : gone);
}

async function update() {
  clearTimeout(timer);
  const request = ++turn, seen = Object.values(stamps).map((stamp) => ["seen", stamp]);
  const view = await ask("api/view", [["run", chosenRun()], ...seen]).catch(showOffline);
  if (request !== turn) return;
  timer = setTimeout(update, PAUSE_MS);
  if (view) {
    showOffline(null);
    show(view);
  }
}

addEventListener("hashchange", () => {
  stamps = {};
  forgetThreshold();
  update();
});
byId("run-choice").addEventListener("change", (event) => { location.hash = linkTo(event.target.value); });
byId("filters").addEventListener("input", showLog);
update();
