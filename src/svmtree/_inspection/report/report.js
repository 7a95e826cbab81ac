"use strict";
const { title, settings, average, columns, effects, labels, nodes, figures, matrix, calibration, automation, mistakes } = JSON.parse(byId("data").textContent);
const [MOST_MATCHES, MOST_LISTED, MOST_NAMED] = [12, 2000, 35];
const parents = new Map(nodes.flatMap((node, id) => node.children.map((child) => [child, id])));
const shown = new Map(); // Tree items are made when first unfolded, so a large tree opens at once.

function byId(id) {
  return document.getElementById(id);
}

// Strings among the children become text nodes, never markup.
function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

function link(text, action) {
  return Object.assign(make("button", "link", text), { type: "button", onclick: action });
}

const count = (value) => value.toLocaleString("en");
const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
const percent = (share) => (share === null ? "-" : `${(100 * share).toFixed(1)}%`);
const label = (code) => make("bdi", "", labels[code]);
const row = (texts, numbers) =>
  make("tr", "", ...texts.map((c) => make("td", "", c)), ...numbers.map((c) => make("td", "figure", c)));

function classesUnder(id) {
  const found = [];
  for (const pending = [id]; pending.length; ) {
    const next = pending.pop();
    if (next >= nodes.length) found.push(next - nodes.length);
    else pending.push(nodes[next].children[1], nodes[next].children[0]);
  }
  return found;
}

function wayTo(id) {
  const way = [id];
  while (parents.has(way[0])) way.unshift(parents.get(way[0]));
  return way;
}

function group(id, className, most) {
  const codes = classesUnder(id);
  const names = codes.slice(0, most).flatMap((code, k) => (k ? [", ", label(code)] : [label(code)]));
  return make("span", className, ...names, codes.length > most ? ` and ${count(codes.length - most)} more` : "");
}

function facts(id) {
  const node = nodes[id];
  const margin = node.margin === null ? "no margin" : `margin ${node.margin.toPrecision(3)}`;
  const size = { boosted: "Boosted on", additive: "Additive, on" }[node.kernel] ?? `Kernel ${node.kernel}, ${margin}, ${counted(node.support_vectors, "support vector")} among`;
  const panel = make("div", "facts",
    make("p", "", "First: ", group(node.children[0], "first", 20)),
    make("p", "", "Second: ", group(node.children[1], "second", 20)),
    make("p", "", `${size} ${count(node.rows)} training rows. `,
      `Of ${counted(node.reached, "row")} that got here rightly, ${count(node.errors)} took the wrong side.`));
  if (node.features.length) {
    const measure = ["linear", "additive"].includes(node.kernel) ? "Weight" : "Loss when shuffled";
    const head = make("tr", "", make("th", "", "Feature"), make("th", "", "High in"), make("th", "figure", measure));
    const rows = node.features.map(([name, importance, side]) => {
      const which = side === "left" ? "first" : "second";
      return row([make("bdi", "", name), make("span", which, which)], [String(importance)]);
    });
    panel.append(make("table", "", make("thead", "", head), make("tbody", "", ...rows)));
  }
  return panel;
}

function leafItem(id) {
  const { rows, recall } = figures.classes[id - nodes.length];
  const note = rows ? ` ${percent(recall)} of ${counted(rows, "row")} found` : " no rows here";
  const leaf = Object.assign(make("div", "leaf", label(id - nodes.length), make("span", "quiet", note)), { tabIndex: -1 });
  shown.set(id, leaf);
  return make("li", "", leaf);
}

function item(id) {
  if (id >= nodes.length) return leafItem(id);
  const [first, second] = nodes[id].children;
  const heading = make("summary", "", make("span", "quiet", `[${id}] `), group(first, "first", 3), " | ",
    group(second, "second", 3), make("span", "quiet", ` ${counted(nodes[id].errors, "error")}`));
  const details = make("details", "node", heading);
  details.addEventListener("toggle", () => fill(id));
  shown.set(id, details);
  return make("li", "", details);
}

function fill(id) {
  if (shown.has(nodes[id].children[0])) return;
  const about = make("details", "about", make("summary", "quiet", `Details of node ${id}`));
  about.addEventListener("toggle", () => about.append(facts(id)), { once: true });
  shown.get(id).append(make("ul", "", make("li", "", about), ...nodes[id].children.map(item)));
}

function unfold(id) {
  fill(id);
  shown.get(id).open = true;
}

function reveal(id) {
  wayTo(id).filter((each) => each < nodes.length).forEach(unfold);
  const target = id < nodes.length ? shown.get(id).firstChild : shown.get(id);
  document.querySelector(".marked")?.classList.remove("marked");
  target.classList.add("marked");
  return target;
}

function visit(id) {
  const target = reveal(id);
  target.focus();
  target.scrollIntoView({ block: "center" });
}

const classLink = (code) => (code > nodes.length ? label(code) : link(label(code), () => visit(nodes.length + code)));

function search() {
  const fold = (text) => text.normalize("NFKC").toLowerCase();
  const wanted = fold(byId("search").value.trim());
  const matches = wanted ? classesUnder(0).filter((code) => fold(labels[code]).includes(wanted)) : [];
  matches.sort((a, b) => labels[a].length - labels[b].length);
  byId("found").textContent = !wanted ? "" : matches.length === 1 ? "1 class matches." : `${count(matches.length)} classes match.`;
  byId("matches").replaceChildren(...matches.slice(0, MOST_MATCHES).map(classLink));
  return matches;
}

function drawColumns() {
  byId("columns").hidden = !columns.length;
  byId("column-rows").append(...columns.map((each) => {
    const bar = Object.assign(make("progress", ""), { max: Math.max(columns[0].importance, 1e-9), value: Math.max(each.importance, 0), ariaHidden: true });
    return row([make("bdi", "", each.column), bar], [Number(each.importance.toFixed(3)).toFixed(3), percent(each.accuracy_lost)]);
  }));
}

function drawTree() {
  byId("average").textContent = average;
  byId("tree").append(item(0));
  nodes.slice(0, nodes.length > 40 ? 3 : 7).forEach((_, id) => unfold(id));
  byId("unfold").onclick = () => nodes.slice(0, MOST_LISTED).forEach((_, id) => unfold(id));
  byId("fold").onclick = () => document.querySelectorAll("#tree details").forEach((each) => (each.open = false));
  byId("search").oninput = () => {
    const matches = search();
    if (matches.length === 1) reveal(nodes.length + matches[0]);
  };
  byId("search").onkeydown = (event) => {
    if (event.key === "Enter") search().slice(0, 1).forEach((code) => visit(nodes.length + code));
  };
}

function drawClasses(key, direction) {
  const value = (each) => each[key] ?? Infinity;
  const sorted = [...figures.classes].sort((a, b) => direction * (value(a) - value(b)) || 0);
  byId("class-rows").replaceChildren(
    ...sorted.slice(0, MOST_LISTED).map((c) => row([classLink(c.label)], [count(c.rows), percent(c.precision), percent(c.recall)])));
  byId("unlisted").textContent = sorted.length > MOST_LISTED ? `The first ${count(MOST_LISTED)} of ${count(sorted.length)} are listed.` : "";
  for (const heading of byId("class-headings").children) {
    heading.ariaSort = heading.dataset.key !== key ? null : direction > 0 ? "ascending" : "descending";
  }
}

function drawClassHeadings() {
  for (const [key, text] of Object.entries({ label: "Class", rows: "Rows", precision: "Precision", recall: "Recall" })) {
    const heading = make("th", key === "label" ? "" : "figure",
      link(text, () => drawClasses(key, heading.ariaSort === "ascending" ? -1 : 1)));
    heading.dataset.key = key;
    byId("class-headings").append(heading);
  }
}

function drawConfusions() {
  const rows = figures.confusions.map((each) => {
    const [right, taken] = [each.label, each.prediction].map((code) => wayTo(nodes.length + code));
    const parting = right.findLast((id) => taken.includes(id));
    const where = parting === undefined ? "-" : link(String(parting), () => visit(parting));
    return row([classLink(each.label), classLink(each.prediction)], [count(each.rows), where]);
  });
  byId("confusion-rows").append(...(rows.length ? rows : [row(["There are no errors.", ""], ["", ""])]));
}

function drawShape(parent, tag, attributes, text = "") {
  const shape = parent.appendChild(document.createElementNS(parent.namespaceURI, tag));
  Object.entries(attributes).forEach(([name, value]) => shape.setAttribute(name, value));
  shape.textContent = text;
  return shape;
}

function drawMatrix() {
  const { firsts, sizes, cells } = matrix;
  const chart = byId("matrix");
  const named = firsts.length <= MOST_NAMED;
  const short = (text) => ([...text].length > 16 ? `${[...text].slice(0, 15).join("")}\u2026` : text);
  const names = firsts.map((code) => short(labels[code]));
  const margin = named ? 12 + 7 * Math.max(...names.map((name) => name.length)) : 1;
  const step = Math.min(60, 420 / firsts.length);
  const side = step * firsts.length;
  const about = (band) => labels[firsts[band]] + (sizes[band] > 1 ? ` and ${count(sizes[band] - 1)} more` : "");
  const totals = firsts.map(() => 0);
  cells.forEach(([band, , rows]) => (totals[band] += rows));
  chart.setAttribute("viewBox", `0 0 ${margin + side + 1} ${margin + side + 1}`);
  chart.setAttribute("width", 1.3 * (margin + side));
  for (const [band, taken, rows] of cells) {
    const [x, y, shade] = [margin + step * taken, margin + step * band, Math.sqrt(rows / totals[band])];
    const cell = drawShape(chart, "rect", { x, y, width: step, height: step, class: band === taken ? "right" : "wrong", "fill-opacity": 0.08 + 0.72 * shade });
    drawShape(cell, "title", {}, `${about(band)}, taken for ${about(taken)}: ${counted(rows, "row")}`);
    if (step >= 35) drawShape(chart, "text", { x: x + step / 2, y: y + step / 2 + 4, class: "count" }, count(rows));
  }
  drawShape(chart, "rect", { x: margin, y: margin, width: side, height: side, class: "frame" });
  for (const [band, name] of named ? names.entries() : []) {
    const middle = margin + step * (band + 0.5) + 4;
    drawShape(chart, "text", { x: margin - 5, y: middle, "text-anchor": "end" }, name);
    drawShape(chart, "text", { transform: `translate(${middle} ${margin - 5}) rotate(-90)` }, name);
  }
  byId("bands").textContent = sizes[0] > 1 ? `Each row and column holds about ${count(sizes[0])} neighbouring classes.` : "";
}

// Draws the grid of a chart whose upright axis runs from `least` to 100%.
function startChart(id, across, upright, least) {
  const [x, y] = [(share) => 55 + 245 * share, (share) => 260 - (245 * (share - least)) / (1 - least)];
  const draw = (...shape) => drawShape(byId(id), ...shape);
  for (const share of [0, 0.25, 0.5, 0.75, 1]) {
    const height = least + share * (1 - least);
    draw("line", { x1: x(0), x2: x(1), y1: y(height), y2: y(height) });
    draw("text", { x: x(0) - 5, y: y(height) + 4, "text-anchor": "end" }, `${Math.round(100 * height)}%`);
    draw("text", { x: x(share), y: y(least) + 18, "text-anchor": "middle" }, `${100 * share}%`);
  }
  draw("text", { x: x(0.5), y: y(least) + 40, "text-anchor": "middle" }, across);
  draw("text", { transform: "translate(12 137) rotate(-90)", "text-anchor": "middle" }, upright);
  return { x, y, draw };
}

function drawAutomation() {
  const least = Math.max(0, 1 - 0.04 * Math.max(1, Math.ceil((1 - figures.accuracy) / 0.04)));
  const { x, y, draw } = startChart("coverage", "rows automated", "precision", least);
  draw("polyline", { points: automation.map(([share, right]) => `${x(share)},${y(Math.max(right, least))}`).join(" ") });
  byId("automation-rows").append(...figures.automation.map((each) => row([], [percent(each.precision), percent(each.share)])));
}

function drawDrift() {
  const moved = (figures.drift ?? []).filter((each) => each.moved);
  byId("drift").hidden = !moved.length;
  byId("drift-rows").append(...moved.map((each) => row([make("bdi", "", each.column), each.change], [])));
}

function drawRareClasses() {
  byId("rare").hidden = !figures.rare_classes.length;
  for (const each of figures.rare_classes) {
    const { recall } = figures.classes[each.label];
    const head = make("tr", "", ...["Threshold", "Flagged", "Precision", "Recall", "Lift"].map((name) => make("th", "figure", name)));
    const rows = each.thresholds.map((own) => row([], [
      ...[own.threshold, own.flagged, own.precision, own.recall].map(percent), own.lift === null ? "-" : `${own.lift.toFixed(1)}x`]));
    byId("rare").append(
      make("p", "", make("strong", "", label(each.label)), ` has ${percent(each.share)} of the rows, and the model's answers find ${percent(recall)} of those. `,
        `Its average precision is ${each.average_precision.toFixed(3)}.`),
      make("table", "", make("thead", "", head), make("tbody", "", ...rows)));
  }
}

function drawSegments() {
  byId("segments").hidden = !figures.segments;
  byId("segment-rows").append(...(figures.segments ?? []).map((each) => row([make("bdi", "", each.value || "(empty)")],
    [count(each.rows), percent(each.accuracy), each.accuracy_interval.map((share) => (100 * share).toFixed(1)).join("\u2013"), percent(each.stated_accuracy)])));
}

function drawEffect({ column, role, values, curves }) {
  const chart = drawShape(document.createElementNS(byId("matrix").namespaceURI, "g"), "svg", { viewBox: "0 0 320 230", role: "img", "aria-label": `The effect of ${column}` });
  const draw = (...shape) => drawShape(chart, ...shape);
  const places = values.map((value, k) => (role === "category" ? k : role === "date" ? Date.parse(value) : value));
  const top = Math.max(0.04, 0.04 * Math.ceil(Math.max(...curves.flatMap(([, shares]) => shares)) / 0.04));
  const x = (k) => 60 + (240 * (places[k] - places[0])) / (places.at(-1) - places[0]);
  const y = (share) => 160 - (150 * share) / top;
  for (const share of [0, top / 2, top]) {
    draw("line", { x1: 50, x2: 310, y1: y(share), y2: y(share) });
    draw("text", { x: 45, y: y(share) + 4, "text-anchor": "end" }, `${Math.round(100 * share)}%`);
  }
  let right = -Infinity;
  for (const [k, value] of values.entries()) {
    if (x(k) - right < (role === "category" ? 12 : 45)) continue;
    right = x(k);
    const text = role === "number" ? count(Number(value.toPrecision(3))) : [...(value || "(empty)")].slice(0, 10).join("");
    draw("text", { transform: `translate(${x(k) + 4} 172) rotate(-45)`, "text-anchor": "end" }, text);
  }
  for (const [place, [, shares]] of curves.entries()) {
    const curve = draw("g", { class: `curve-${place}` });
    if (role !== "category") drawShape(curve, "polyline", { points: shares.map((share, k) => `${x(k)},${y(share)}`).join(" ") });
    shares.forEach((share, k) => drawShape(drawShape(curve, "circle", { cx: x(k), cy: y(share), r: role === "category" ? 4 : 2 }), "title", {}, `${values[k]}: ${percent(share)}`));
  }
  const keys = curves.map(([code], place) => make("span", `curve-${place}`, "\u25cf\u00a0", label(code), " "));
  return make("div", "", make("p", "", make("strong", "", make("bdi", "", column))), make("p", "", ...keys), chart);
}

function drawEffects() {
  byId("effects").hidden = !effects.length;
  byId("curves").append(...effects.map(drawEffect));
}

function drawMistakes() {
  const rows = mistakes.map((each) => {
    const reasons = each.reasons.map(([name, cell, share, words]) => make("div", "reason",
      make("span", share < 0 ? "second" : "first", `${share < 0 ? "" : "+"}${share.toFixed(1)} `),
      make("span", "quiet", make("bdi", "", name), ": "), make("bdi", "", cell), words && make("div", "quiet", make("bdi", "", words))));
    return row([make("div", "", make("span", "quiet", each.place), ...reasons), label(each.label), label(each.prediction)], [percent(each.probability)]);
  });
  byId("mistake-rows").append(...(rows.length ? rows : [row(["There are none.", "", ""], [""])]));
}

function drawCalibration() {
  const { x, y, draw } = startChart("reliability", "stated probability", "right", 0);
  draw("line", { class: "ideal", x1: x(0), y1: y(0), x2: x(1), y2: y(1) });
  draw("polyline", { points: calibration.map((bin) => `${x(bin.probability)},${y(bin.accuracy)}`).join(" ") });
  for (const bin of calibration) {
    draw("circle", { cx: x(bin.probability), cy: y(bin.accuracy), r: 2.5 + 6 * Math.sqrt(bin.rows / figures.rows) });
    byId("calibration-rows").append(row([], [percent(bin.probability), percent(bin.accuracy), count(bin.rows)]));
  }
}

function drawSummary() {
  document.title = byId("title").textContent = title;
  byId("settings").textContent = settings;
  const cards = {
    Accuracy: percent(figures.accuracy),
    "Its 95% interval": figures.accuracy_interval.map((each) => (100 * each).toFixed(1)).join("\u2013"),
    "Commonest class": percent(figures.majority_share),
    "Balanced accuracy": percent(figures.balanced_accuracy),
    "Top-5 accuracy": figures.top5_accuracy === null ? undefined : percent(figures.top5_accuracy),
    "Macro F1": figures.macro_f1.toFixed(3),
    "Log loss": figures.log_loss?.toFixed(3),
    AUC: figures.auc?.toFixed(3),
    "Calibration error": percent(figures.calibration_error),
    ...Object.fromEntries((figures.levels ?? []).map((each) => [`Accuracy at level ${each.level}`, percent(each.accuracy)])),
    Rows: count(figures.rows),
    Classes: count(nodes.length + 1),
  };
  byId("summary").append(...Object.entries(cards).filter(([, v]) => v).map(([k, v]) => make("div", "", make("dt", "", k), make("dd", "", v))));
}

drawSummary();
drawDrift();
drawRareClasses();
drawSegments();
drawAutomation();
drawColumns();
drawEffects();
drawTree();
drawClassHeadings();
drawClasses("recall", 1);
drawMatrix();
drawConfusions();
drawMistakes();
drawCalibration();
