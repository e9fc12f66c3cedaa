// Draws the charts of `style.py` in the reader's theme.
"use strict";

const drawnCharts = new Map();

function chartTemplate() {
  const style = getComputedStyle(document.documentElement);
  const colour = (name) => style.getPropertyValue(name).trim();
  const axis = {
    gridcolor: colour("--rule"), linecolor: colour("--rule"), zeroline: false,
    automargin: true, title: {standoff: 8},
  };
  return {layout: {
    font: {family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("--soft")},
    paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)",
    margin: {l: 8, r: 12, t: 24, b: 8},
    xaxis: axis, yaxis: axis,
    legend: {orientation: "h", x: 0, xref: "container", y: 1, yref: "container", yanchor: "top"},
    hoverlabel: {bgcolor: colour("--card"), bordercolor: colour("--rule"), font: {color: colour("--ink")}},
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
  }};
}

// The title is an HTML caption, because plotly's title would not wrap on a phone.
function drawChart(element, figure) {
  if (!drawnCharts.has(element)) {
    const plot = Object.assign(document.createElement("div"), {className: "plot"});
    element.replaceChildren(document.createElement("figcaption"), plot);
  }
  drawnCharts.set(element, figure);
  const {title, height, ...layout} = structuredClone(figure.layout);
  const [caption, plot] = element.children;
  caption.textContent = title?.text ?? "";
  if (height) plot.style.height = `${height}px`;
  const settings = {responsive: true, displayModeBar: false};
  return Plotly.react(plot, figure.data, {...layout, template: chartTemplate(), uirevision: 1}, settings);
}

function drawStoredCharts() {
  for (const element of document.querySelectorAll("[data-figure]")) {
    drawChart(element, JSON.parse(element.dataset.figure));
  }
}

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  for (const [element, figure] of drawnCharts) drawChart(element, figure);
});
