// The explorer. Python has computed all that it shows, and the table's text is only ever set as text.
"use strict";

const source = document.getElementById("data");
const data = JSON.parse(source.textContent);
const { nodes, clusters, columns, drift } = data;
// A group is a node, a cluster or the whole table, in that order. A column has an entry for each.
const WHOLE = nodes.length + clusters.length;
const sizes = [...nodes, ...clusters, { count: data.n_rows }].map((group) => group.count);
const nOld = drift && d3.sum(drift.old_sizes.slice(nodes.length));
const oldShare = (group) => drift.old_sizes[group] / nOld;
const hasDrifted = drift?.p_value < 0.05;
// A row is a number. A field holds one column of the rows: its distinct texts, and each row's place among them.
const { fields } = data;
const rows = d3.range(fields[0].codes.length);
const ours = Object.fromEntries(fields.slice(0, data.n_annotations).map((field) => [field.name, field]));
const theirs = fields.slice(data.n_annotations);
// A column that is called like one of the annotations has been renamed, as it is in rows.csv.
const ownName = (field) => field.name.replace(/ \(table\)$/, "");
const cell = (field, row) => field.texts[field.codes[row]];
const isOdd = (row) => cell(ours.anomaly, row) === "True";
const PAGE_LENGTH = 100;

// All that the reader has chosen. The browser's history keeps it, so that Back returns to the same view.
const state = {
  checksum: source.dataset.checksum,
  view: 0, level: null, node: null, cluster: null,
  search: "", odd: false, sort: null, descending: false, ticked: new Set(), shown: PAGE_LENGTH,
};
if (history.state?.checksum === state.checksum) Object.assign(state, history.state);

function change(choices, ...redraws) {
  Object.assign(state, choices);
  redraws.forEach((redraw) => redraw());
  try {
    history.replaceState(state, "");
  } catch {
    // A sandbox may forbid it, and the page then only forgets.
  }
}

// ---- Words, tables and keys

const count = d3.format(",");
const some = (n, word) => `${count(n)} ${word}${n === 1 ? "" : "s"}`;
const points = (change) => `${d3.format(".2~r")(100 * change)} points`;
const show = (selector, visible) => d3.select(selector).property("hidden", !visible);

function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  return share < 1 && share > 0.999 ? ">99.9%" : d3.format(".1~%")(share);
}

// Long names that begin alike, such as the questions of a survey, lose the words that they share.
function shorten(names) {
  const short = new Map(names.map((name) => [name, name]));
  for (const alike of d3.group(names, (name) => name.slice(0, 24)).values()) {
    if (alike.length === 1 || alike.every((name) => name.length <= 32)) continue;
    const parting = d3.range(alike[0].length + 1).find((k) => alike.some((name) => name[k] !== alike[0][k]));
    const shared = alike[0].slice(0, parting).replace(/(?<=[\s_.-])[^\s_.-]{0,10}$/, "");
    const rests = shorten(alike.map((name) => name.slice(shared.length)));
    const head = shared.slice(0, 24).replace(/\s\S*$/, "");
    alike.forEach((name) => short.set(name, `${head}… ${rests.get(name.slice(shared.length))}`));
  }
  return short;
}

const shortNames = shorten([...new Set([...columns, ...theirs].map(({ name }) => name))]);
const short = ({ name }) => shortNames.get(name) ?? name;

function startTable(selector, headings) {
  const table = d3.select(selector).text("");
  table.append("thead").append("tr").selectAll("th").data(headings).join("th").attr("scope", "col").text(String);
  return table.append("tbody").selectAll("tr");
}

// Tab stops once in a list or a table, however many controls it has, and the arrow keys move between those.
function oneTabStop(selector) {
  const controlsOf = (element) => [...element.querySelectorAll("button, input")];
  const list = d3.select(selector);
  const controls = controlsOf(list.node());
  const stopAt = (stop) => controls.forEach((control) => control.setAttribute("tabindex", control === stop ? 0 : -1));
  stopAt(controls.includes(document.activeElement) ? document.activeElement : controls[0]);
  list.on("focusin", ({ target }) => controls.includes(target) && stopAt(target)).on("keydown", (event) => {
    const step = { ArrowUp: -1, ArrowLeft: -1, ArrowDown: 1, ArrowRight: 1 }[event.key];
    if (!step || event.altKey || event.metaKey) return;
    const line = /Up|Down/.test(event.key) && event.target.closest("tr");
    let next = controls[controls.indexOf(event.target) + step];
    if (line) {
      const beside = controlsOf(line.closest("table").rows[line.rowIndex + step] ?? line);
      next = beside[controlsOf(line).indexOf(event.target)] ?? beside.at(-1);
    }
    next?.focus();
    event.preventDefault();
  });
}

// ---- What the map can be coloured by

const EMPTY = "#eceff2";
const PALETTE = ["#0072b2", "#d55e00", "#009e73", "#e69f00", "#56b4e9", "#cc79a7", "#f0e442", "#777777"];

// The colours of the plots, and after them always the colour that looks least like any before it.
function distinctColours(n) {
  const shades = d3.range(20, 256, 32);
  const choices = d3.cross(shades, shades, shades, (...rgb) => d3.lab(d3.rgb(...rgb)))
    .filter(({ l }) => l > 28 && l < 90).map((colour) => ({ colour, nearest: Infinity }));
  const colours = [];
  for (let last = d3.lab(EMPTY); colours.length < n; last = d3.lab(colours.at(-1))) {
    for (const each of choices) {
      const { l, a, b } = each.colour;
      each.nearest = Math.min(each.nearest, Math.hypot(1.5 * (l - last.l), a - last.a, b - last.b));
    }
    colours.push(PALETTE[colours.length] ?? d3.greatest(choices, (each) => each.nearest).colour.formatHex());
  }
  return colours;
}

const clusterColours = distinctColours(clusters.length);
const ofNodes = (key) => nodes.map((node) => node[key]);
const clusterView = { name: "Cluster", levels: clusters.map((_, k) => `Cluster ${k}`), value: ofNodes("cluster") };
// One node has too few rows to show a trend, so each is averaged with its neighbours.
const driftView = drift && {
  name: "Where rows came and went",
  value: data.neighbours.map((others, node) => d3.mean([node, ...others], (each) => sizes[each] / data.n_rows - oldShare(each))),
};
const mapViews = [
  ...(drift ? [driftView] : []),
  clusterView,
  ...[["Number of rows", "count"], ["Number of anomalies", "anomalies"], ["Distance to neighbours", "apart"]]
    .map(([name, key]) => ({ name, value: ofNodes(key), ramp: d3.interpolateBlues })),
];
const views = [...mapViews, ...columns];

// If no row of a node has a value, the node shows its prototype's.
const isEstimate = (view, group) => view.gaps?.[group] === sizes[group] && view.value[group] !== null;
const gapsIn = (column, group) => (column.gaps?.[group] ? `${percent(column.gaps[group] / sizes[group])} gaps` : "");

function textOf(view, group) {
  const value = view.value[group];
  if (value === null) return "";
  const text = view.levels?.[value] ?? view.text?.[group] ?? count(value);
  if (isEstimate(view, group)) return `${text} (estimate)`;
  return view.percent ? `${view.percent[group]}% ${text}` : text;
}

function addKey(background, label, element = "span") {
  const key = d3.select("#legend").append(element);
  key.append("span").attr("class", "swatch").style("background", background);
  key.append("span").text(label);
  return key;
}

function addRamp(ramp, low, high) {
  const key = addKey(`linear-gradient(to right, ${d3.quantize(ramp, 13)})`, high);
  key.select(".swatch").classed("ramp", true);
  key.insert("span", ".swatch").text(low);
}

// Draws the legend of a view in which the nodes `known` have a value, and gives the colour of a value.
function colourScale(view, known) {
  if (view.levels) {
    const levels = view === clusterView ? d3.range(clusters.length) : d3.sort(new Set(known.map((node) => view.value[node])));
    const colour = d3.scaleOrdinal(levels, distinctColours(levels.length));
    for (const level of levels) {
      addKey(colour(level), view.levels[level], "button").datum(level).attr("title", "Pick out its nodes")
        .on("click", () => change({ level: level === state.level ? null : level }, fadeNodes));
    }
    return colour;
  }
  if (view === driftView) {
    // Chance alone moves the mean share of seven nodes by about this much, which must look pale.
    const chance = Math.sqrt((1 / data.n_rows + 1 / nOld) / nodes.length / 7);
    const [went, came] = d3.extent(view.value).map((end) => Math.max(Math.abs(end), (hasDrifted ? 4 : 8) * chance));
    const ramp = d3.piecewise(["#08519c", "#9ecae1", "#f0f0f0", "#fdbe85", "#a63603"]);
    addRamp(ramp, `went: −${points(went)}`, `came: +${points(came)}`);
    return d3.scaleDiverging([-went, 0, came], ramp);
  }
  const measured = known.filter((node) => !isEstimate(view, node));
  const ends = [d3.least, d3.greatest].map((pick) => pick(measured.length ? measured : known, (node) => view.value[node]));
  const ramp = view.ramp ?? d3.interpolateViridis;
  addRamp(ramp, ...ends.map((node) => textOf(view, node)));
  return d3.scaleSequential(ends.map((node) => view.value[node]), ramp).clamp(true);
}

function colourMap() {
  const view = views[state.view];
  const known = d3.range(nodes.length).filter((node) => view.value[node] !== null);
  const estimated = known.filter((node) => isEstimate(view, node));
  const what = view === driftView ? "The change in the share of the rows, averaged over each node and its neighbours"
    : view.gaps ? `${view.name}: ${view.levels ? "the commonest in" : "the mean of"} each node` : "";
  d3.select("#colour").property("selectedIndex", state.view);
  d3.select("#caption").text(what);
  d3.select("#legend").text("");
  const colour = known.length ? colourScale(view, known) : null;
  if (known.length < nodes.length) addKey(EMPTY, "no value");
  if (estimated.length) addKey("radial-gradient(white 35%, #777 45%)", "an estimate: no row here has a value");
  cells.style("fill", (_, node) => (view.value[node] === null ? EMPTY : colour(view.value[node])));
  estimates.attr("d", estimated.map((node) => hexagon(nodes[node], 0.25)).join(""));
  oneTabStop("#legend");
  fadeNodes();
}

function fadeNodes() {
  const { view, level, cluster } = state;
  // A cluster's rows may also lie on nodes where most rows are of another.
  const holders = new Set(cluster === null ? [] : rows.filter((row) => +cell(ours.cluster, row) === cluster).map(nodeOf));
  cells.classed("faded", (each, node) => (level !== null && views[view].value[node] !== level)
    || (cluster !== null && each.cluster !== cluster && !holders.has(node)));
  d3.selectAll("#legend button").attr("aria-pressed", (each) => each === level);
}

const colourBy = (view) => change({ view, level: null }, colourMap);

// ---- The map

const line = d3.line();
const nodeOf = (row) => +cell(ours.node, row);
const corner = ({ x, y }, angle, size = 1) => d3.pointRadial(angle, size / Math.sqrt(3)).map((step, k) => step + [x, y][k]);
const hexagon = (node, size) => `${line(d3.range(6).map((k) => corner(node, (k * Math.PI) / 3, size)))}Z`;
const outline = (node) => hexagon(nodes[node], 1);

function sideBetween(a, b) {
  const angle = Math.atan2(b.x - a.x, a.y - b.y);
  return line([corner(a, angle - Math.PI / 6), corner(a, angle + Math.PI / 6)]);
}

const [width, height] = ["x", "y"].map((axis) => d3.max(nodes, (node) => node[axis]) + 1.4);
const map = d3.select("#map").attr("viewBox", [-0.7, -0.7, width, height]);
const cells = map.append("g").selectAll("path").data(nodes).join("path")
  .attr("class", "node")
  .attr("d", (node) => hexagon(node, node.count ? 1 : 0.7))
  .on("pointerenter", (_, node) => pointAt(nodes.indexOf(node)))
  .on("click", (_, node) => chooseNode(nodes.indexOf(node)));
const [estimates, halo, borders, found, chosen, cursor] = ["estimates", "halo", "borders", "found", "chosen", "cursor"]
  .map((name) => map.append("path").attr("class", name));
const sides = nodes.flatMap((a, node) =>
  d3.permute(nodes, data.neighbours[node]).filter((b) => a.cluster < b.cluster).map((b) => sideBetween(a, b)));
for (const path of [halo, borders]) path.attr("d", sides.join(""));

// A cluster's number stands on its most central node.
for (const [k, own] of d3.group(nodes, (node) => node.cluster)) {
  const middle = d3.least(own, (a) => d3.sum(own, (b) => Math.hypot(a.x - b.x, a.y - b.y)));
  const size = Math.max(width / 34, 0.4);
  map.append("text").attr("transform", `translate(${middle.x},${middle.y}) scale(${size / 16})`)
    .attr("font-size", 16).attr("stroke-width", 4).text(k);
}

let pointed = state.node ?? 0;

function pointAt(node) {
  pointed = node;
  cursor.attr("d", outline(node));
  const view = views[state.view];
  const { cluster, strangers } = nodes[node];
  const mixed = strangers ? `, ${count(strangers)} in another cluster` : "";
  const lines = [`Node ${node}, cluster ${cluster}`, some(sizes[node], "row") + mixed];
  if (view === driftView) {
    const share = sizes[node] / data.n_rows;
    lines.push(`${percent(share)} of the new rows, ${percent(oldShare(node))} of the old`);
  } else if (view !== clusterView) lines.push(`${short(view)}: ${textOf(view, node) || "no value"}`, gapsIn(view, node));
  const tip = show("#tip", true).text(lines.join("\n").trim());
  const [hex, card, box] = [cells.nodes()[node], tip.node().parentNode, tip.node()]
    .map((element) => element.getBoundingClientRect());
  // Above the node, where no finger hides it, unless that is off the screen.
  const top = hex.top > box.height + 8 ? hex.top - box.height - 8 : hex.bottom + 8;
  tip.style("left", `${Math.max(Math.min(hex.left - card.left, card.width - box.width - 8), 4)}px`)
    .style("top", `${top - card.top}px`);
}

function stopPointing() {
  cursor.attr("d", null);
  show("#tip", false);
}

function onKey(event) {
  const [nRows, nColumns] = data.shape;
  const move = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
  if (event.altKey || event.metaKey) return;
  if (move) {
    const row = Math.floor(pointed / nColumns) + move[0];
    const column = (pointed % nColumns) + move[1];
    if (row >= 0 && row < nRows && column >= 0 && column < nColumns) pointAt(row * nColumns + column);
  } else if (event.key === "Enter" || event.key === " ") chooseNode(pointed);
  else if (event.key === "Escape") select({});
  else return;
  event.preventDefault();
}

// ---- The selection, and its profile

const select = ({ node = null, cluster = null }) => change({ node, cluster, shown: PAGE_LENGTH }, showSelection, findRows);

function chooseNode(node) {
  select(node === state.node ? {} : { node });
  cells.nodes()[node].scrollIntoView({ block: "nearest" });
  pointAt(node);
}

function showSelection() {
  const { node, cluster } = state;
  const [group, name] = node !== null ? [node, `Node ${node}, in cluster ${nodes[node].cluster}`]
    : cluster !== null ? [nodes.length + cluster, `Cluster ${cluster}`]
    : [WHOLE, "The whole table"];
  chosen.attr("d", node === null ? null : outline(node));
  cards.attr("aria-pressed", (_, k) => k === cluster);
  d3.select("#selection").text(`${name}: ${some(sizes[group], "row")}`);
  d3.select("#clear").property("disabled", group === WHOLE);
  d3.select("#profile-card").classed("selected", group !== WHOLE).select(".scroll").property("scrollTop", 0);
  fadeNodes();
  showProfile(group);
}

function showProfile(group) {
  const whole = group === WHOLE;
  const headings = whole ? ["Column", "Mean or commonest"] : ["Column", "Here", "Whole table", "Difference"];
  // A difference that rests on a few values among gaps says little of the group.
  const weight = (column) => Math.abs(column.contrast[group]) * (sizes[group] - column.gaps[group]);
  const ordered = whole ? columns : d3.sort(columns, (column) => -weight(column));
  const lines = startTable("#profile", headings).data(ordered).join("tr");
  const add = (text, of) => lines.append("td").text(text).append("small").text((column) => gapsIn(column, of));
  lines.append("td").text(short).attr("title", (column) => column.name);
  add((column) => textOf(column, group), group);
  if (whole) return;
  // Beside the share of a level stands that of the same level in the whole table.
  add((column) => {
    const level = column.levels ? column.value[group] : null;
    return level === null ? textOf(column, WHOLE) : `${column.overall[level]}% ${column.levels[level]}`;
  }, WHOLE);
  const x = d3.scaleLinear([-2.5, 2.5], [0, 80]).clamp(true);
  const bars = lines.append("td").append("svg").attr("viewBox", [0, 0, 80, 12]).attr("role", "img");
  bars.append("title").text((column) => `${d3.format("+.1f")(column.contrast[group])} standard deviations`);
  bars.append("rect").attr("x", x(0)).attr("width", 1).attr("height", 12).attr("fill", "#aab4bf");
  bars.append("rect").attr("y", 2).attr("height", 8)
    .attr("x", (column) => x(Math.min(column.contrast[group], 0)))
    .attr("width", (column) => Math.abs(x(column.contrast[group]) - x(0)))
    .attr("fill", (column) => (column.contrast[group] > 0 ? "#d55e00" : "#0072b2"));
}

// ---- The search

const fold = (text) => text.toLowerCase().replace(/\s+/g, " ").trim();
const foldedTexts = (field) => (field.folded ??= field.texts.map(fold));
const isWhole = (own, text) => own === text || own === `${text}.0`;
const hasCell = (field, text) => foldedTexts(field).some((own) => isWhole(own, text));
const named = d3.sort([...theirs, ...Object.values(ours)].flatMap((field) => [field.name, ownName(field)].map(fold)
  .flatMap((name) => [{ field, prefix: `${name}:` }, { field, prefix: `"${name}":` }])), ({ prefix }) => -prefix.length);

// The terms of a search: words, "quoted phrases", and either of these after a column's name and a colon.
function readTerms(search) {
  const terms = [];
  for (let rest = fold(search.replace(/[“”]/g, '"')); rest;) {
    const { field, prefix = "" } = named.find((each) => rest.startsWith(each.prefix)) ?? {};
    rest = rest.slice(prefix.length).trim();
    const [taken, quoted] = field && hasCell(field, rest) ? [rest] : rest.match(/^"([^"]*)"?|^\S*/);
    if (taken) terms.push({ field, text: quoted ?? taken });
    rest = rest.slice(taken.length).trim();
  }
  return terms;
}

// Where a term is found: some fields, and for each of their texts whether it matches.
// After a column's name only whole cells match, if there are any, so that sex:male finds no female.
function placesOf({ field, text }, whole = field && (!text || hasCell(field, text))) {
  return (field ? [field] : theirs)
    .map((each) => ({ field: each, hits: foldedTexts(each).map((own) => (whole ? isWhole(own, text) : own.includes(text))) }))
    .filter(({ hits }) => hits.includes(true));
}

const isHit = ({ field, hits }, row) => hits[field.codes[row]];

// How exactly a row matches. A whole cell counts for more in a column of many values, so an identifier comes first.
function exactness(terms) {
  const words = terms.filter((term) => !term.field).map((term) => term.text);
  const [together, ...apart] = [words.join(" "), ...words].map((text) => (text ? placesOf({ text }, true) : []));
  const worth = (places, row) => d3.max(places, (place) => (isHit(place, row) ? place.field.texts.length : 0)) ?? 0;
  return (row) => worth(together, row) * rows.length * words.length + d3.sum(apart, (places) => worth(places, row));
}

// ---- The rows

let listed = [];
let places = [];

// Python has put numbers and dates in the order of their values. Gaps come last in either direction.
function sortedBy(among, field, descending) {
  if (!field.ranks) {
    const order = d3.range(field.texts.length);
    const { compare } = field.texts.some(isNaN) ? new Intl.Collator(undefined, { numeric: true }) : { compare: (a, b) => a - b };
    if (!field.n_values) order.sort((a, b) => compare(field.texts[a], field.texts[b]));
    field.ranks = new Array(order.length);
    order.forEach((code, rank) => {
      if (field.n_values ? code < field.n_values : field.texts[code]) field.ranks[code] = rank;
    });
  }
  return d3.sort(among, (row) => (descending ? -1 : 1) * field.ranks[field.codes[row]]);
}

function findRows() {
  const { node, cluster, odd, sort, descending } = state;
  const terms = readTerms(state.search);
  const wanted = terms.map((term) => placesOf(term));
  const matching = rows.filter((row) => wanted.every((each) => each.some((place) => isHit(place, row))));
  places = wanted.flat();
  listed = matching.filter((row) => (!odd || isOdd(row))
    && (node === null || nodeOf(row) === node) && (cluster === null || +cell(ours.cluster, row) === cluster));
  if (odd) listed = sortedBy(listed, ours.score, true);
  if (sort !== null) listed = sortedBy(listed, fields[sort], descending);
  else if (terms.length) {
    const exact = exactness(terms);
    listed = d3.sort(listed, (row) => -exact(row));
  }

  const hidden = terms.length ? matching.length - listed.length : 0;
  const limits = [odd && "anomalies", node !== null && `in node ${node}`, cluster !== null && `in cluster ${cluster}`];
  show("#elsewhere", hidden).select("span").text(`${some(hidden, "matching row")} ${hidden === 1 ? "is" : "are"} hidden, `
    + `since the list shows only ${odd ? "" : "rows "}${limits.filter(Boolean).join(" ")}.`);
  const misnamed = terms.find((term, k) => !term.field && !wanted[k].length && /^\p{L}.*:/u.test(term.text));
  show("#unknown", misnamed).text(`No column is called “${misnamed?.text.split(":")[0]}”.`);
  const among = rows.length < data.n_rows ? " in the sample" : "";
  d3.select("#rows-title").text(some(listed.length, terms.length ? "matching row" : "row") + among);
  d3.select("#odd").property("checked", odd);
  d3.select("#download").property("disabled", !listed.length);
  headings.attr("aria-sort", ([, field]) => (field === fields[sort] ? (descending ? "descending" : "ascending") : null));
  found.attr("d", [...new Set(terms.length || odd ? listed.map(nodeOf) : [])].map(outline).join(""));
  show("#outlined", found.attr("d"));
  showRows();
  d3.select("#rows-card .scroll").property("scrollTop", 0);
}

function showRows() {
  const lines = d3.select("#rows tbody").text("").selectAll("tr").data(listed.slice(0, state.shown)).join("tr");
  lines.append("td").append("input").attr("type", "checkbox").attr("aria-label", "Tick this row")
    .on("change", ({ target }, row) => tick([row], target.checked));
  lines.append("td").attr("class", "number").append("button").attr("title", "Select this node").text(nodeOf)
    .on("click", (_, row) => {
      pointed = nodeOf(row);
      select({ node: pointed });
      map.node().focus();
    });
  lines.append("td").attr("class", "number").text((row) => cell(ours.cluster, row));
  lines.append("td").attr("class", "number").text((row) => cell(ours.score, row) && (+cell(ours.score, row)).toFixed(2));
  lines.append("td").text((row) => (isOdd(row) ? short({ name: cell(ours.cause, row) }) : ""));
  lines.each(function (row) {
    const matched = new Set(places.filter((place) => isHit(place, row)).map((place) => place.field));
    for (const field of theirs) {
      const [box, text] = [this.insertCell(), cell(field, row)];
      if (text.length > 40) d3.select(box).append("div").attr("tabindex", -1).text(text);
      else box.textContent = text;
      if (field.n_values) box.classList.add("number");
      if (matched.has(field)) box.classList.add("match");
      if (isOdd(row) && ownName(field) === cell(ours.cause, row)) box.classList.add("cause");
    }
  });
  show("#more", state.shown < listed.length);
  oneTabStop("#rows");
  showTicks();
}

function showMore() {
  const first = state.shown;
  change({ shown: first + 2 * PAGE_LENGTH }, showRows);
  document.querySelectorAll("#rows tbody input")[first].focus();
}

function tick(these, ticked) {
  these.forEach((row) => (ticked ? state.ticked.add(row) : state.ticked.delete(row)));
  change({}, showTicks);
}

function showTicks() {
  const { ticked } = state;
  const n = d3.sum(listed, (row) => ticked.has(row));
  d3.selectAll("#rows tbody input").property("checked", (row) => ticked.has(row));
  d3.select("#rows thead input").property("checked", n && n === listed.length).property("indeterminate", n && n < listed.length);
  show("#download-ticked", ticked.size).text(`Download ${some(ticked.size, "ticked row")}`);
  show("#untick", ticked.size);
}

function download(these, name) {
  const formula = new RegExp(data.formula, "g");
  const table = [fields.map((field) => field.name), ...these.map((row) => fields.map((field) => cell(field, row)))];
  const text = d3.csvFormatRows(table.map((texts) => texts.map((each) => each.replace(formula, "$&'"))));
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([`\ufeff${text}\n`], { type: "text/csv" }));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

// In a wide table, the cell that matches may be far to the right.
function revealMatch() {
  const [box, match] = ["#rows-card .scroll", "#rows .match"].map((selector) => document.querySelector(selector));
  box.scrollLeft = match ? match.offsetLeft + match.offsetWidth - box.clientWidth : 0;
}

// ---- Drift

function showDrift() {
  show("#drift", true).classed("changed", hasDrifted);
  d3.select("#verdict").text(`${hasDrifted ? "These rows differ" : "There is no sign that these rows differ"} from those that `
    + `the map was fitted on (${drift.p_value < 0.001 ? "p < 0.001" : `p = ${d3.format(".2~r")(drift.p_value)}`}).`);
  const how = drift.columns.length
    ? "A column's change is the largest difference in the share of rows that are under some value, have some level, or are gaps."
    : "No column has changed by itself, but the rows are odder than the old: see the anomalies.";
  d3.select("#compared").text(`${some(data.n_rows, "new row")} against ${count(nOld)} old. ${hasDrifted ? how : ""}`);
  if (!drift.columns.length) return;
  const lines = startTable("#changes", ["Column", "Old rows", "New rows", "Change"]).data(drift.columns).join("tr");
  lines.append("td").each(function ({ name }) {
    const place = columns.findIndex((column) => column.name === name);
    if (place < 0) return d3.select(this).text(name);
    return d3.select(this).append("button").attr("title", "Colour the map by this column").text(name)
      .on("click", () => colourBy(mapViews.length + place));
  });
  for (const when of ["old", "new"]) lines.append("td").selectAll("span").data((column) => column[when]).join("span").text(String);
  lines.append("td").text((column) => points(column.change));
  oneTabStop("#changes");
}

// ---- The page

for (const [id, text] of Object.entries(data.notes)) show(`#${id}`, text).text(text);
d3.select("#strength").classed("warning", !drift && data.strength === "none");

const cards = d3.select("#clusters").selectAll("button").data(clusters).join("button")
  .on("click", ({ currentTarget }, each) => {
    select(clusters[state.cluster] === each ? {} : { cluster: clusters.indexOf(each) });
    currentTarget.scrollIntoView({ block: "nearest" });
  });
cards.append("span").attr("class", "swatch").style("background", (_, k) => clusterColours[k]);
cards.append("strong").text((_, k) => `Cluster ${k}`);
cards.append("span").text((cluster, k) => {
  const before = drift ? `; ${percent(oldShare(nodes.length + k))} of the old rows` : "";
  return `${some(cluster.count, "row")} (${percent(cluster.count / data.n_rows)}${before})`;
});
cards.selectAll("small").data((cluster) => cluster.traits).join("small").text(String);
oneTabStop("#clusters");

const leftOut = show("#left-out", data.left_out.length);
leftOut.select("summary").text(`${some(data.left_out.length, "column")} did not shape the map`);
leftOut.select("ul").selectAll("li").data(data.left_out).join("li").text(String);

const menu = d3.select("#colour").on("change", ({ target }) => colourBy(target.selectedIndex));
for (const [label, group] of [["The map", mapViews], ["Columns", columns]]) {
  menu.append("optgroup").attr("label", label).selectAll("option").data(group).join("option").text(short);
}

const shownFields = [["Node", ours.node], ["Cluster", ours.cluster], ["Score", ours.score], ["Anomaly in", ours.cause]];
const header = d3.select("#rows").append("thead").append("tr");
const headings = header.selectAll("th").data([...shownFields, ...theirs.map((field) => [short(field), field])]).join("th")
  .attr("scope", "col").classed("number", ([, field]) => field.n_values);
// Clicks on a heading sort upwards, then downwards, and then not at all.
headings.append("button").text(([name]) => name).attr("title", ([, field]) => field.name).on("click", (_, [, field]) => {
  const again = field === fields[state.sort];
  change({ sort: again && state.descending ? null : fields.indexOf(field), descending: again && !state.descending }, findRows);
});
header.insert("th", "th").append("input").attr("type", "checkbox").attr("aria-label", "Tick every row of this list")
  .on("change", ({ target }) => tick(listed, target.checked));
d3.select("#rows").append("tbody");

map.on("keydown", onKey).on("pointerleave blur", stopPointing).on("focus", () => pointAt(pointed));
d3.select("#search").property("value", state.search)
  .on("input", ({ target }) => change({ search: target.value, sort: null, shown: PAGE_LENGTH }, findRows, revealMatch));
d3.select("#odd").on("change", ({ target }) => change({ odd: target.checked, shown: PAGE_LENGTH }, findRows));
d3.select("#clear").on("click", () => select({}));
d3.select("#elsewhere button").on("click", () => {
  change({ odd: false, node: null, cluster: null }, showSelection, findRows);
  d3.select("#search").node().focus();
});
d3.select("#more").on("click", showMore);
d3.select("#download").on("click", () => download(listed, rows.length < data.n_rows ? "selection-sample.csv" : "selection.csv"));
d3.select("#download-ticked").on("click", () => download(d3.sort(state.ticked), "ticked.csv"));
d3.select("#untick").on("click", () => tick(rows, false));

if (drift) showDrift();
colourMap();
showSelection();
findRows();
