// Building the page. Text only ever enters it as text nodes, never as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

// What has not changed stays in place, so that a selection, a hover or an open menu survives.
export function fill(parent, children) {
  children.forEach((child, place) => {
    const old = parent.children[place];
    if (!old) parent.append(child);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (parent.children.length > children.length) parent.lastElementChild.remove();
}

export function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

export const row = (cells, tag = "td") => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));

export function fillTable(table, header, rows) {
  const head = element("thead", "", ...(header ? [row(header, "th")] : []));
  fill(table, [head, element("tbody", "", ...rows.map((cells) => row(cells)))]);
}

export function fillTiles(list, tiles) {
  fill(list, tiles.map(([label, value, note]) =>
    element("div", "", element("dt", "", label), element("dd", "", value), element("dd", "note", note))));
}

export function fillOptions(select, everything, names) {
  const chosen = select.value;
  fill(select, [new Option(everything, ""), ...names.map((name) => new Option(name, name))]);
  select.value = names.includes(chosen) ? chosen : "";
}

// plotly takes a while to load, so it is fetched once the text is shown. A chart is drawn when it
// is in sight, and only in its latest form.
let plotly;
const undrawn = new Map(), inSight = new Set();
const sight = new IntersectionObserver((entries) => {
  for (const {target, isIntersecting} of entries) inSight[isIntersecting ? "add" : "delete"](target);
  drawThoseInSight();
});

async function drawThoseInSight() {
  plotly ??= new Promise((loaded) => document.head.append(
    Object.assign(document.createElement("script"), {src: "assets/plotly.js", onload: loaded})));
  await plotly;
  for (const [frame, chart] of undrawn) {
    if (inSight.has(frame)) {
      undrawn.delete(frame);
      drawChart(frame, chart);
    }
  }
}

export function fillCharts(parent, charts) {
  while (parent.children.length < charts.length) sight.observe(parent.appendChild(element("figure", "chart")));
  [...parent.children].forEach((frame, place) => {
    frame.hidden = place >= charts.length;
    if (!frame.hidden) undrawn.set(frame, charts[place]);
  });
  if (plotly) drawThoseInSight();
}
