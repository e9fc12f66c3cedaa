// The table of clients.
import {byId, element, fill, row} from "./dom.js";

const SVG = "http://www.w3.org/2000/svg";

function span(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 100) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  return seconds < 6000 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

function lastContact({silence, tone}, isRunning) {
  if (silence === null) return tone === "good" ? "" : "never";
  if (isRunning) return silence < 2 ? "just now" : `${span(silence)} ago`;
  return tone === "bad" ? `${span(silence)} before the end` : "at the end";
}

// A bar for each round, on one scale for all clients; a red dot for a round that was missed.
function strip(client, longest) {
  const paths = {took: "", missed: ""};
  client.recent.forEach((seconds, place) => {
    const x = 102 - 5 * (client.recent.length - place);
    if (seconds === null) paths.missed += `M${x} 7v4`;
    else paths.took += `M${x} 18v-${Math.round(3 + 15 * Math.min(seconds / longest, 1))}`;
  });
  const picture = document.createElementNS(SVG, "svg");
  picture.setAttribute("class", "strip");
  picture.appendChild(document.createElementNS(SVG, "title")).append(`Rounds missed: ${client.missed}`);
  for (const [kind, steps] of Object.entries(paths)) {
    const path = picture.appendChild(document.createElementNS(SVG, "path"));
    path.setAttribute("class", kind);
    path.setAttribute("d", steps);
  }
  return picture;
}

export function showClients(clients, isRunning) {
  const longest = 1.25 * Math.max(1e-3, ...clients.map((client) => client.seconds ?? 0));
  fill(byId("clients").tBodies[0], clients.map((client) => {
    const backend = element("span", "", client.backend, " ", element("span", "note", client.noise));
    backend.title = client.description;
    const line = row([
      client.name,
      element("span", "", element("span", "pill", client.state), element("span", "note", client.detail)),
      backend,
      lastContact(client, isRunning),
      client.seconds === null ? "" : span(client.seconds),
      strip(client, longest),
    ]);
    line.className = client.tone;
    return line;
  }));
}
