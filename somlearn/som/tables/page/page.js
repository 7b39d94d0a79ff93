// The explorer. Python has computed all that it shows, and the table's text is only ever set as text.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const { nodes, clusters, columns, rows } = data;
// A column has an entry for each node, then one for each cluster, and a last one for the whole table.
const WHOLE = nodes.length + clusters.length;
const field = Object.fromEntries(data.annotations.map((name, place) => [name, place]));
const EMPTY = "#eceff2";
const PAGE_LENGTH = 100;

const state = { node: null, cluster: null, cursor: 0, shown: PAGE_LENGTH, rows: [] };
const count = d3.format(",");
const some = (n, word) => `${count(n)} ${word}${n === 1 ? "" : "s"}`;
const percent = (share) => (share > 0 && share < 0.001 ? "<0.1%" : d3.format(".1~%")(share));

// ---- What the map can be coloured by

const views = [
  {
    name: "Cluster",
    levels: clusters.map((_, k) => `Cluster ${k}`),
    colours: clusters.map((cluster) => cluster.colour),
    value: nodes.map((node) => node.cluster),
  },
  ...[["Number of rows", "count"], ["Number of anomalies", "anomalies"], ["Distance to neighbours", "apart"]]
    .map(([name, key]) => ({ name, value: nodes.map((node) => node[key]), ramp: d3.interpolateBlues })),
  ...columns,
];
const currentView = () => views[d3.select("#colour").property("selectedIndex")];
const textOf = (view, node) => view.text?.[node] ?? count(view.value[node]);

function addKey(colour, label) {
  const key = d3.select("#legend").append("span");
  key.append("span").attr("class", "swatch").style("background", colour);
  key.append("span").text(label);
}

function colourMap() {
  const view = currentView();
  const known = d3.range(nodes.length).filter((node) => view.value[node] !== null);
  const measured = known.filter((node) => textOf(view, node));
  const legend = d3.select("#legend").text("");
  let colour = (level) => view.colours?.[level] ?? EMPTY;
  if (view.levels) {
    const levels = d3.sort(new Set(known.map((node) => view.value[node])));
    levels.forEach((level) => addKey(colour(level), view.levels[level]));
  } else if (measured.length) {
    const ends = [d3.least, d3.greatest].map((pick) => pick(measured, (node) => view.value[node]));
    const ramp = view.ramp ?? d3.interpolateViridis;
    colour = d3.scaleSequential(ends.map((node) => view.value[node]), ramp).clamp(true);
    const key = legend.append("span");
    key.append("span").text(textOf(view, ends[0]));
    key.append("span").attr("class", "swatch ramp")
      .style("background", `linear-gradient(to right, ${d3.quantize(ramp, 12)})`);
    key.append("span").text(textOf(view, ends[1]));
  }
  if (known.length < nodes.length) addKey(EMPTY, "no value");
  cells.style("fill", (_, node) => (view.value[node] === null ? EMPTY : colour(view.value[node])));
}

// ---- The map

const line = d3.line();
const hexagon = (node, size) => `${line(data.corners.map(([x, y]) => [node.x + size * x, node.y + size * y]))}Z`;
const outline = (node) => hexagon(nodes[node], 1);
const [width, height] = ["x", "y"].map((axis) => d3.max(nodes, (node) => node[axis]) + 1.4);
const map = d3.select("#map").attr("viewBox", [-0.7, -0.7, width, height]);
const cells = map.append("g").selectAll("path").data(nodes).join("path")
  .attr("class", "node")
  .attr("d", (node) => hexagon(node, node.count ? 1 : 0.7))
  .on("pointerenter", (_, node) => pointAt(nodes.indexOf(node)))
  .on("click", (_, node) => chooseNode(nodes.indexOf(node)));
for (const name of ["halo", "borders"]) map.append("path").attr("class", name).attr("d", data.borders.map(line).join(""));
const [found, chosen, cursor] = ["found", "chosen", "cursor"].map((name) => map.append("path").attr("class", name));

// A cluster's number stands on its most central node.
clusters.forEach((_, k) => {
  const own = nodes.filter((node) => node.cluster === k);
  const middle = d3.least(own, (a) => d3.sum(own, (b) => Math.hypot(a.x - b.x, a.y - b.y)));
  const size = Math.max(width / 34, 0.4);
  map.append("text").attr("transform", `translate(${middle.x},${middle.y}) scale(${size / 16})`)
    .attr("font-size", 16).attr("stroke-width", 4).text(k);
});

function pointAt(node) {
  state.cursor = node;
  cursor.attr("d", outline(node));
  const view = currentView();
  const lines = [`Node ${node}, cluster ${nodes[node].cluster}`, some(nodes[node].count, "row")];
  if (view !== views[0] && textOf(view, node)) lines.push(`${view.name}: ${textOf(view, node)}`);
  const tip = d3.select("#tip").text(lines.join("\n")).attr("hidden", null);
  const [cell, card, box] = [cells.nodes()[node], tip.node().parentNode, tip.node()]
    .map((element) => element.getBoundingClientRect());
  tip.style("left", `${Math.max(Math.min(cell.left - card.left, card.width - box.width - 8), 4)}px`)
    .style("top", `${cell.bottom - card.top + 8}px`);
}

function stopPointing() {
  cursor.attr("d", null);
  d3.select("#tip").attr("hidden", "");
}

function onKey(event) {
  const [nRows, nColumns] = data.shape;
  const move = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
  if (move) {
    const row = Math.floor(state.cursor / nColumns) + move[0];
    const column = (state.cursor % nColumns) + move[1];
    if (row >= 0 && row < nRows && column >= 0 && column < nColumns) pointAt(row * nColumns + column);
  } else if (event.key === "Enter" || event.key === " ") chooseNode(state.cursor);
  else if (event.key === "Escape") select({});
  else return;
  event.preventDefault();
}

// ---- The selection, and its profile

const chooseNode = (node) => select(node === state.node ? {} : { node });

function select({ node = null, cluster = null }) {
  Object.assign(state, { node, cluster });
  chosen.attr("d", node === null ? null : outline(node));
  cells.classed("faded", (each) => cluster !== null && each.cluster !== cluster);
  buttons.attr("aria-pressed", (_, k) => k === cluster);
  const [group, name, size] =
    node !== null ? [node, `Node ${node}, in cluster ${nodes[node].cluster}`, nodes[node].count]
    : cluster !== null ? [nodes.length + cluster, `Cluster ${cluster}`, clusters[cluster].count]
    : [WHOLE, "The whole table", data.n_rows];
  d3.select("#selection").text(`${name}: ${some(size, "row")}`);
  d3.select("#clear").property("disabled", group === WHOLE);
  showProfile(group);
  findRows();
}

function startTable(id, headings) {
  const table = d3.select(id).text("");
  table.append("thead").append("tr").selectAll("th").data(headings).join("th").attr("scope", "col").text(String);
  return table.append("tbody").selectAll("tr");
}

function showProfile(group) {
  const whole = group === WHOLE;
  const headings = whole ? ["Column", "Mean or commonest"] : ["Column", "Here", "Whole table", "Difference"];
  const ordered = whole ? columns : d3.sort(columns, (column) => -Math.abs(column.contrast[group]));
  const lines = startTable("#profile", headings).data(ordered).join("tr");
  const add = (text) => lines.append("td").text(text).attr("title", text);
  add((column) => column.name);
  add((column) => column.text[group]);
  if (whole) return;
  // Beside the share of a level stands that of the same level in the whole table.
  add((column) => (column.levels && column.text[group] ? column.overall[column.value[group]] : column.text[WHOLE]));
  const x = d3.scaleLinear([-2.5, 2.5], [0, 80]).clamp(true);
  const bars = lines.append("td").append("svg").attr("viewBox", [0, 0, 80, 12]).attr("role", "img");
  bars.append("title").text((column) => `${d3.format("+.1f")(column.contrast[group])} standard deviations`);
  bars.append("rect").attr("x", x(0)).attr("width", 1).attr("height", 12).attr("fill", "#aab4bf");
  bars.append("rect").attr("y", 2).attr("height", 8)
    .attr("x", (column) => x(Math.min(column.contrast[group], 0)))
    .attr("width", (column) => Math.abs(x(column.contrast[group]) - x(0)))
    .attr("fill", (column) => (column.contrast[group] > 0 ? "#d55e00" : "#0072b2"));
}

// ---- The rows

const searchable = new Map();

function matches(row, words) {
  if (!searchable.has(row)) searchable.set(row, row.slice(data.annotations.length).join("\n").toLowerCase());
  return words.every((word) => searchable.get(row).includes(word));
}

function findRows() {
  const words = d3.select("#search").property("value").toLowerCase().split(/\s+/).filter(Boolean);
  const odd = d3.select("#odd").property("checked");
  state.rows = rows.filter((row) =>
    (state.node === null || row[field.node] === state.node)
    && (state.cluster === null || row[field.cluster] === state.cluster)
    && (!odd || row[field.anomaly])
    && (!words.length || matches(row, words)));
  if (odd) state.rows.sort((a, b) => b[field.distance] - a[field.distance]);
  const holders = new Set(words.length || odd ? state.rows.map((row) => row[field.node]) : []);
  found.attr("d", [...holders].map(outline).join(""));
  const among = rows.length < data.n_rows ? " in the sample" : "";
  d3.select("#rows-title").text(some(state.rows.length, words.length ? "matching row" : "row") + among);
  d3.select("#download").property("disabled", !state.rows.length);
  state.shown = PAGE_LENGTH;
  showRows();
}

function showRows() {
  const first = data.annotations.length;
  const headings = ["Node", "Cluster", "Distance", "Anomaly in", ...data.header.slice(first)];
  const lines = startTable("#rows", headings).data(state.rows.slice(0, state.shown)).join("tr");
  lines.append("td").append("button").attr("type", "button").attr("title", "Select this node")
    .text((row) => row[field.node])
    .on("click", (_, row) => {
      state.cursor = row[field.node];
      select({ node: state.cursor });
      map.node().focus();
    });
  lines.append("td").text((row) => row[field.cluster]);
  lines.append("td").text((row) => row[field.distance]?.toFixed(2));
  lines.append("td").text((row) => (row[field.anomaly] ? row[field.cause] : ""));
  lines.each(function (row) {
    row.slice(first).forEach((value, place) => {
      const cell = this.insertCell();
      const long = typeof value === "number" && !Number.isInteger(value);
      cell.textContent = long ? Number(value.toPrecision(7)) : value;
      cell.title = value ?? "";
      cell.classList.toggle("number", typeof value === "number");
      cell.classList.toggle("cause", row[field.anomaly] && data.header[first + place] === row[field.cause]);
    });
  });
  d3.selectAll("#rows th").classed("number", (_, place) => place >= 4 && data.numeric[first + place - 4]);
  d3.select("#more").attr("hidden", state.shown >= state.rows.length ? "" : null);
}

function download() {
  const formula = new RegExp(data.formula);
  const asText = (cell) => (typeof cell === "string" && formula.test(cell) ? `'${cell}` : cell);
  const text = d3.csvFormatRows([data.header, ...state.rows].map((row) => row.map(asText)));
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([`\ufeff${text}\n`], { type: "text/csv" }));
  link.download = rows.length < data.n_rows ? "selection-sample.csv" : "selection.csv";
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

// ---- The page

for (const [id, text] of Object.entries(data.notes)) d3.select(`#${id}`).text(text).attr("hidden", text ? null : "");

const buttons = d3.select("#clusters").selectAll("button").data(clusters).join("button").attr("type", "button")
  .on("click", (_, each) => select(clusters[state.cluster] === each ? {} : { cluster: clusters.indexOf(each) }));
buttons.append("span").attr("class", "swatch").style("background", (cluster) => cluster.colour);
buttons.append("strong").text((_, k) => `Cluster ${k}`);
buttons.append("span").text((cluster) => `${some(cluster.count, "row")} (${percent(cluster.count / data.n_rows)})`);
buttons.selectAll("small").data((cluster) => cluster.traits).join("small").text(String);

const leftOut = d3.select("#left-out").attr("hidden", data.left_out.length ? null : "");
leftOut.select("summary").text(`${some(data.left_out.length, "column")} did not shape the map`);
leftOut.select("ul").selectAll("li").data(data.left_out).join("li").text(String);

const menu = d3.select("#colour").on("change", colourMap);
for (const [label, group] of [["The map", views.filter((view) => !view.text)], ["Columns", columns]]) {
  menu.append("optgroup").attr("label", label).selectAll("option").data(group).join("option").text((view) => view.name);
}
map.on("keydown", onKey).on("pointerleave blur", stopPointing).on("focus", () => pointAt(state.cursor));
d3.select("#search").on("input", findRows);
d3.select("#odd").on("change", findRows);
d3.select("#clear").on("click", () => select({}));
d3.select("#download").on("click", download);
d3.select("#more").on("click", () => {
  state.shown += 2 * PAGE_LENGTH;
  showRows();
});
colourMap();
select({});
