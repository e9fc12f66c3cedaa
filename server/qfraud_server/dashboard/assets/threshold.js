// The slider, and what a threshold is worth at the reader's own costs. Those stay in the browser.
import {byId, fillCharts, fillTiles, setText} from "./dom.js";

const PER = 10000;
const slider = byId("slider"), costs = [byId("fraud-cost"), byId("alert-cost")];
let detection = null;
let picked = null;  // the reader's threshold, which outlasts new rounds; null for the model's own

const number = (value) => value.toLocaleString("en", {maximumFractionDigits: Math.abs(value) < 100 ? 1 : 0});
const percent = (fraction) => `${number(100 * fraction)}%`;

function benefit(place) {
  const {alert_share: alerts, precision} = detection.points;
  const [fraud, alert] = costs.map((input) => Math.max(input.valueAsNumber || 0, 0));
  return PER * alerts[place] * (precision[place] * fraud - alert);
}

function show() {
  const {points, unit} = detection;
  const above = picked === null ? points.chosen : points.threshold.findIndex((edge) => edge >= picked);
  const place = above < 0 ? points.threshold.length - 1 : above, threshold = points.threshold[place];
  slider.max = points.threshold.length - 1;
  slider.value = place;
  setText("threshold", threshold > 0.999 ? threshold.toFixed(8) : threshold.toPrecision(3));
  slider.setAttribute("aria-valuetext", byId("threshold").textContent);
  const gain = benefit(place);
  fillTiles(byId("effects"), [
    ["Alerts", number(PER * points.alert_share[place]), `per 10,000 ${unit}`],
    ["Fraud caught", percent(points.recall[place]), `${percent(points.precision[place])} of alerts are fraud`],
    ["Net benefit", (gain > 0 ? "+" : "") + number(gain), `per 10,000 ${unit}`],
  ]);

  const [precise, roc, classes] = detection.charts, x = points.position[place];
  Object.assign(precise.data[1], {x: [points.recall[place]], y: [points.precision[place]]});
  Object.assign(roc.data[1], {x: [points.false_positive_rate[place]], y: [points.recall[place]]});
  Object.assign(classes.layout.shapes[0], {x0: x, x1: x});
  classes.layout.annotations[0].x = x;
  fillCharts(byId("detection-charts"), detection.charts);
}

function pick(place) {
  picked = place === null ? null : detection.points.threshold[place];
  show();
}

export function showDetection(content) {
  detection = content;
  byId("detection").hidden = !content;
  if (!content) return;
  setText("detection-note", `${content.note} Net benefit is the cost of the fraud that is caught, less that of checking every alert.`);
  show();
}

export function forgetThreshold() {
  picked = null;
}

slider.addEventListener("input", () => pick(slider.valueAsNumber));
byId("reset").addEventListener("click", () => pick(null));
byId("best").addEventListener("click", () => {
  const gains = detection.points.threshold.map((_, place) => benefit(place));
  pick(gains.lastIndexOf(Math.max(...gains)));
});
for (const input of costs) {
  input.value = localStorage.getItem(input.id) ?? input.value;
  input.addEventListener("input", () => {
    localStorage.setItem(input.id, input.value);
    show();
  });
}
