// What a page does when scripts are on: search and sort, name the dots, and show one feature or
// sample. `explorer.py` writes its data. Users' text only ever becomes text nodes.
"use strict";

const ARRAYS = {
  u1: Uint8Array, u2: Uint16Array, u4: Uint32Array, i4: Int32Array, f4: Float32Array, f8: Float64Array,
};
const GAP = 2 ** 16 - 1;
const REACH = 14; // Pixels within which a dot counts as pointed at.
const ROWS_PER_PAGE = 10;
const MOST_UNPAGED = 40;
const MOST_EXACT = 5;
const NO_NUMBER = "–";

function unpacked(packed) {
  const text = atob(packed.base64), bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new ARRAYS[packed.array](bytes.buffer);
}

const parsed = (json) => JSON.parse(json, (_, value) => (value?.base64 === undefined ? value : unpacked(value)));
const page = parsed(document.getElementById("data").textContent);
const { samples } = page;
const nFeatures = page.labels.length;

function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.append(...children);
  return node;
}

const named = (text, attributes = {}) => element("bdi", attributes, text);
const swatch = (code) => element("i", { class: "swatch", style: `background: ${samples.colours[code]}` });
const featureLink = (row, label = page.labels[row]) =>
  element("a", row < 0 ? {} : { href: "#", "data-feature": row }, named(label));

// Numbers, written as page.py writes them

const signed = (text) => text.replace(/^-/, "−").replace("Infinity", "∞");
const effect = (x) => signed(x === 0 || Math.abs(x) >= 0.1 ? x.toFixed(2) : x.toPrecision(2));
const pvalue = (p) => (p < 0.001 ? p.toExponential(1).replace(/e([-+])(\d)$/, "e$10$2") : p.toPrecision(2));
const count = (n) => n.toLocaleString("en");
const percent = (share) => `${Math.round(100 * share)}%`;
const FORMATS = {
  effect, pvalue, count, percent,
  number: effect,
  interval: (low, high) => `${effect(low)} to ${effect(high)}`,
  values: (n, inReference, absent, compares) =>
    `${absent ? "absent " : ""}${n}${compares ? ` vs ${inReference}` : ""}`,
};

const numberOf = (part, row, view) => part[part.length > nFeatures ? view * nFeatures + row : row];

function cellText(column, row, view) {
  const numbers = column.parts.map((part) => numberOf(part, row, view));
  if (Number.isNaN(numbers[0])) return NO_NUMBER;
  return column.format === "level" ? column.levels[numbers[0]] : FORMATS[column.format](...numbers);
}

function cellOf(column, row, view) {
  const value = numberOf(column.parts[0], row, view);
  const side = column.format !== "effect" ? "" : value > 0 ? "up" : value < 0 ? "down" : "";
  return element(column.format === "level" ? "bdi" : "span", { class: side }, cellText(column, row, view));
}

// The tables

const missingLast = (sign) => (a, b) => Number.isNaN(a) - Number.isNaN(b) || sign * ((a > b) - (a < b));
DataTable.type("number", { order: { pre: parseFloat, asc: missingLast(1), desc: missingLast(-1) } });

// `exactly` gives links to the rows of a name in lower case, which would else be lost among the
// many that contain it, as CD4 is among CD40 and CD44.
function searchable(table, noun, exactly, options) {
  const exact = element("div", { class: "exact" });
  const searched = new DataTable(table, {
    order: [],
    autoWidth: false,
    pageLength: ROWS_PER_PAGE,
    language: {
      search: "",
      searchPlaceholder: `Search the ${noun}`,
      info: "_START_ to _END_ of _TOTAL_",
      infoEmpty: "",
      infoFiltered: "",
      zeroRecords: `None of the ${noun} on this page matches.`,
    },
    ...options,
    layout: { topStart: "search", topEnd: exact, bottomEnd: { paging: { buttons: 5, firstLast: false } }, ...options.layout },
  });
  return searched.on("search", () => {
    const wanted = searched.search().trim().toLowerCase();
    const links = wanted ? exactly(wanted).slice(0, MOST_EXACT) : [];
    exact.replaceChildren(...links.flatMap((link, at) => [at ? " · " : "Of just this name: ", link]));
  });
}

function featureTable(holder) {
  const chooser = element("select", { "aria-label": "What to show" }, ...page.views.map((name) => element("option", {}, name)));
  const view = () => chooser.selectedIndex;
  const byRank = () => d3.sort(d3.range(nFeatures), (row) => numberOf(page.ranks, row, view())).map((row) => ({ row }));
  const names = (row) => [page.labels[row], ...page.details[row]];
  const nameCell = (row) => element("div", {}, element("b", {}, featureLink(row)),
    ...page.details[row].flatMap((text) => [" ", named(text, { class: "detail" })]));
  const kept = page.columns.map((column, at) => (column.on_phones ? ` keep-${at + 2}` : "")).join("");
  const table = holder.appendChild(element("table", { class: `brief${kept}` }));
  const heading = element("div", { class: "shown-view" });
  const exactly = (wanted) => d3.range(nFeatures)
    .filter((row) => names(row).some((name) => name.toLowerCase() === wanted)).map((row) => featureLink(row));
  const features = searchable(table, "features", exactly, {
    data: byRank(),
    layout: page.views.length > 1 ? { top2Start: chooser, top1Start: heading } : { top1Start: heading },
    columns: [
      {
        title: "Feature", data: "row", type: "string", className: "text",
        // DataTables reads the text to search as HTML.
        render: { display: nameCell, filter: (row) => DataTable.util.escapeHtml(names(row).join(" ")), _: (row) => page.labels[row] },
      },
      ...page.columns.map((column) => ({
        title: column.title, data: "row", type: "number", searchable: false,
        className: column.format === "level" ? "text" : column.title.includes(" ") ? "" : "whole",
        render: { display: (row) => cellOf(column, row, view()), _: (row) => numberOf(column.parts[0], row, view()) },
      })),
    ],
  });
  // A menu cuts a long name short, so that one is also spelt out.
  const spellOut = () => {
    const isWhole = page.views.length > 1 && chooser.offsetWidth < holder.offsetWidth;
    heading.replaceChildren(isWhole ? "" : named(page.views[view()]));
  };
  chooser.addEventListener("change", () => { features.clear().rows.add(byRank()).draw(); spellOut(); });
  spellOut();
  return (chosen) => {
    chooser.selectedIndex = chosen;
    chooser.dispatchEvent(new Event("change"));
    document.getElementById("features").scrollIntoView();
  };
}

function sampleTable(table) {
  const rows = [...table.tBodies[0].rows], paging = rows.length > MOST_UNPAGED;
  const titles = [...table.tHead.rows[0].cells].map((cell) => cell.textContent);
  const columns = [...rows[0].cells].map((cell) => ({ type: "order" in cell.dataset ? "number" : "html" }));
  const links = rows.map((row) => row.querySelector("[data-sample]"));
  const exactly = (wanted) => links.filter((link) => link.textContent.toLowerCase() === wanted).map((link) => link.cloneNode(true));
  const listed = searchable(table, "samples", exactly, { columns, paging, info: paging });
  // Paper gets every row, whatever was searched for.
  let onScreen;
  addEventListener("beforeprint", () => {
    onScreen = { search: listed.search(), page: listed.page() };
    listed.search("").page.len(-1).draw();
  });
  addEventListener("afterprint", () => {
    listed.search(onScreen.search).page.len(paging ? ROWS_PER_PAGE : -1).draw().page(onScreen.page).draw("page");
  });
  return { titles, rows: new Map(rows.map((row, at) => [Number(links[at].dataset.sample), row])) };
}

// One feature, or one sample

const dialog = document.body.appendChild(element("dialog"));
dialog.addEventListener("click", (event) => {
  const box = dialog.getBoundingClientRect(), { clientX: x, clientY: y } = event;
  if (event.target === dialog && (x < box.left || x > box.right || y < box.top || y > box.bottom)) dialog.close();
});

function open(name, ...content) {
  const close = element("button", { class: "close" }, "Close");
  close.addEventListener("click", () => dialog.close());
  hideTip();
  dialog.replaceChildren(close, element("h3", {}, named(name)), ...content);
  dialog.setAttribute("aria-label", name);
  if (!dialog.open) dialog.showModal();
  close.focus();
}

const facts = (pairs) => element("dl", {}, ...pairs.flatMap(([title, ...said]) => [element("dt", {}, title), element("dd", {}, ...said)]));

function valuesOf(layer, row) {
  const steps = layer.steps.subarray(row * layer.nSamples, (row + 1) * layer.nSamples);
  return Array.from(steps, (step, at) => ({ at, value: step === GAP ? NaN : layer.low[row] + step * layer.step[row] }));
}

const isMeasured = (cell) => !Number.isNaN(cell.value);

// `chosen` is a sample to mark.
function dots(cells, chosen, places) {
  return Plot.dot(cells.filter(isMeasured), {
    ...places,
    r: cells.length > 60 ? 3 : 4.5,
    fill: ({ at }) => samples.colours[samples.codes[at]],
    fillOpacity: 0.8,
    stroke: ({ at }) => (at === chosen ? "black" : "white"),
    strokeWidth: ({ at }) => (at === chosen ? 2.5 : 0.5),
    sort: ({ at }) => at === chosen,
    ariaLabel: ({ at, value }) => `${samples.names[at]}\n${effect(value)}`,
  });
}

function strips(cells, chosen, width) {
  const [low, high] = d3.extent(cells, (cell) => cell.value);
  const frame = { width, marginLeft: 16, marginRight: 16, style: { fontSize: "12px" } };
  const x = { domain: low < high ? [low, high] : [low - 1, high + 1], nice: true, label: page.unit, labelArrow: false };
  const byGroup = d3.sort(d3.group(cells, ({ at }) => samples.codes[at]), ([code]) => code);
  const rows = byGroup.map(([code, own]) => {
    const nAlone = own.filter((cell) => cell.isAlone).length;
    const gaps = own.filter((cell) => !isMeasured(cell) && !cell.isAlone).map(({ at }) =>
      element("i", { class: at === chosen ? "gap chosen" : "gap", role: "img", "aria-label": `${samples.names[at]}\nno value` }));
    const tally = `${own.length - gaps.length} of ${own.length} measured`
      + (nAlone ? `; ${nAlone} not shown, with nothing to compare in the same batch` : "") + (gaps.length ? "; gaps:" : "");
    // Multiples of the golden ratio spread the dots evenly across the strip.
    const across = (_, turn) => (0.5 + turn * 0.618) % 1;
    const strip = Plot.plot({
      ...frame, height: own.length > 60 ? 56 : 30, marginTop: 7, marginBottom: 7,
      x: { ...x, axis: null, grid: true }, y: { domain: [0, 1], axis: null },
      marks: [
        Plot.tickX(own.filter(isMeasured), Plot.groupZ({ x: "median" }, { x: "value", insetTop: -7, insetBottom: -7 })),
        dots(own, chosen, { x: "value", y: across }),
      ],
    });
    return element("div", { class: "strip" }, swatch(code), element("b", {}, named(samples.groups[code] || "All samples")), " · ",
      element("span", { class: "soft" }, tally), ...gaps, strip);
  });
  return [...rows, Plot.plot({ ...frame, height: 40, marginTop: 0, marginBottom: 38, x, marks: [Plot.axisX({ labelArrow: false })] })];
}

function scatter(cells, chosen, width, [name, places]) {
  const plot = Plot.plot({
    width, height: 220, inset: 8, marginTop: 26, style: { fontSize: "12px" },
    x: { label: null }, y: { label: page.unit, labelArrow: false, grid: true, ticks: 5 },
    marks: [dots(cells, chosen, { x: ({ at }) => places[at], y: "value" })],
  });
  return [element("h4", {}, "By ", named(name)), plot];
}

function drawValues(holder, row, chosen) {
  if (row >= page.layers[0].low.length) return holder.append(element("p", {}, "Its values were left out, to keep this page small."));
  const layers = page.layers.filter((layer) => valuesOf(layer, row).some(isMeasured));
  if (!layers.length) return holder.append(element("p", {}, "It has no value, or was left out of the analysis, as a contaminant is."));
  const plots = element("div");
  const draw = (layer) => {
    const raw = valuesOf(page.layers.at(-1), row), width = holder.clientWidth;
    const cells = valuesOf(layer, row).map((cell) => ({ ...cell, isAlone: !isMeasured(cell) && isMeasured(raw[cell.at]) }));
    const marked = chosen === undefined ? [] : [" ", named(samples.names[chosen]), " is marked in black."];
    plots.replaceChildren(...strips(cells, chosen, width), element("p", { class: "note" }, "A line marks the median.", ...marked),
      ...samples.along.flatMap((along) => scatter(cells, chosen, width, along)));
  };
  const choices = layers.map((layer, at) => {
    const button = element("input", { type: "radio", name: "layer", ...(at ? {} : { checked: "" }) });
    button.addEventListener("change", () => draw(layer));
    return element("label", {}, button, " ", named(layer.name));
  });
  holder.append(...(choices.length > 1 ? [element("p", {}, ...choices)] : []), plots);
  draw(layers[0]);
}

function results(row, columns, views) {
  const titles = columns.map((column, at) => `--title-${at + 2}: '${column.title}'`).join("; ");
  return element("div", { class: "scroll" }, element("table", { class: "cards", style: titles },
    element("thead", {}, element("tr", {}, element("th"), ...columns.map((column) => element("th", {}, column.title)))),
    element("tbody", {}, ...views.map((name, view) => element("tr", {}, element("th", { scope: "row" }, named(name)),
      ...columns.map((column) => element("td", {}, cellOf(column, row, view))))))));
}

function showFeature(row, chosen) {
  const values = element("div");
  const byView = page.columns.filter((column) => column.parts[0].length > nFeatures || page.views.length === 1);
  const others = page.columns.filter((column) => !byView.includes(column));
  open(page.labels[row], ...page.details[row].map((text) => element("div", { class: "note" }, named(text))),
    values, facts(others.map((column) => [column.title, cellText(column, row, 0)])), results(row, byView, page.views));
  drawValues(values, row, chosen);
}

function bars(entries, longest) {
  return element("div", { class: "bars" }, ...entries.flatMap(([name, size, text]) => [
    name,
    element("i", { class: size < 0 ? "against" : "", style: `width: ${(100 * Math.abs(size)) / longest}%` }),
    element("span", {}, text),
  ]));
}

function reasons(at, { probabilities, parts }) {
  const classes = JSON.parse(document.getElementById("classes").textContent);
  const chance = (p) => (p > 0.99 ? "over 99%" : p < 0.01 ? "under 1%" : percent(p));
  const ranked = d3.sort(probabilities.map((p, code) => [named(classes[code]), p, chance(p)]), ([, p]) => -p);
  const features = parts.map(([row, label, part]) => [featureLink(row, label), part, (part > 0 ? "+" : "") + effect(part)]);
  for (const [link] of features) link.dataset.chosen = at;
  return [
    element("h4", {}, "Probabilities"), bars(ranked, 1),
    element("h4", {}, "What speaks most for the call, and against it"), bars(features, d3.max(parts, ([, , part]) => Math.abs(part))),
    element("p", { class: "note" }, "Each feature's part in the log odds over the runner-up. Choose one to see this sample among the others."),
  ];
}

function showSample(at) {
  const row = sampleList.rows.get(at);
  if (!row) return open(samples.names[at], element("p", {}, "This sample was left out of the page's table."));
  const more = JSON.parse(row.dataset.more ?? "{}");
  const cells = [...row.cells].map((cell, place) => [sampleList.titles[place], ...cell.cloneNode(true).childNodes]);
  const said = cells.slice(1).filter((_, place) => row.cells[place + 1].textContent.trim());
  open(samples.names[at], facts([...said, ...(more.facts ?? [])]), ...(more.probabilities ? reasons(at, more) : []));
}

// Pointing at dots

const tip = element("div", { class: "tip", role: "tooltip" }), ring = element("div", { class: "ring" });

function hideTip() {
  tip.remove();
  ring.remove();
}

function showTip(event, lines) {
  tip.replaceChildren(...lines.filter(Boolean).map((line) => named(line)));
  (dialog.open ? dialog : document.body).append(tip);
  const { clientX: x, clientY: y } = event, { clientWidth, clientHeight } = document.documentElement;
  tip.style.left = tip.style.top = 0; // Near the edge it would be measured as squeezed.
  const { offsetWidth: width, offsetHeight: height } = tip;
  tip.style.left = `${Math.max(0, Math.min(x + REACH, clientWidth - width - 4))}px`;
  tip.style.top = `${y + REACH + height < clientHeight ? y + REACH : y - REACH - height}px`;
}

// In each of a figure's layers, the dot, row or column that is nearest to the pointer.
function pointedAt(picture, event) {
  const { frame: [left, top, right, bottom], layers } = (picture.dots ??= parsed(picture.dataset.dots));
  const box = picture.getBoundingClientRect();
  const x = (event.clientX - box.left) / box.width, y = (event.clientY - box.top) / box.height;
  if (x < left || x > right || y < top || y > bottom) return [];
  return layers.flatMap(({ kind, xy, rows, notes }) => {
    const away = (at) => Math.hypot((xy[2 * at] - x) * box.width || 0, (xy[2 * at + 1] - y) * box.height || 0);
    const at = d3.minIndex(rows, (_, each) => away(each)), isDot = !Number.isNaN(xy[2 * at] + xy[2 * at + 1]);
    if (at < 0 || (isDot && away(at) > REACH)) return [];
    return [{ kind, row: rows[at], note: notes[rows[at]], dot: isDot && xy.subarray(2 * at, 2 * at + 2) }];
  });
}

function describe({ kind, row, note }, picture) {
  if (kind === "notes") return [note];
  if (kind === "samples") return [samples.names[row], samples.groups[samples.codes[row]]];
  const view = picture.closest("[data-of-view]")?.dataset.ofView;
  const columns = view === undefined ? [] : page.columns.filter((column) => column.on_phones);
  return [page.labels[row], ...page.details[row], columns.map((column) => `${column.title} ${cellText(column, row, view)}`).join(", ")];
}

function point(event) {
  hideTip();
  const picture = event.target.closest(".picture"), said = event.target.closest("dialog :is(circle, .gap)[aria-label]");
  if (said) showTip(event, said.getAttribute("aria-label").split("\n"));
  const hits = picture ? pointedAt(picture, event) : [];
  if (picture) picture.style.cursor = hits.some(({ kind }) => kind !== "notes") ? "pointer" : "";
  if (!hits.length) return;
  showTip(event, hits.flatMap((hit) => describe(hit, picture)));
  if (hits[0].dot) {
    [ring.style.left, ring.style.top] = Array.from(hits[0].dot, (share) => `${100 * share}%`);
    picture.append(ring);
  }
}

function choose(event) {
  const link = event.target.closest("a[href='#']"), picture = event.target.closest(".picture");
  if (link) {
    event.preventDefault();
    const { feature, sample, view, chosen } = link.dataset;
    if (feature) showFeature(Number(feature), chosen && Number(chosen));
    else if (sample) showSample(Number(sample));
    else showView(Number(view));
  } else if (picture) {
    const [first, second] = pointedAt(picture, event);
    if (first?.kind === "features") showFeature(first.row, second?.row);
    if (first?.kind === "samples") showSample(first.row);
  }
}

for (const link of document.querySelectorAll("a[data-feature], a[data-sample], a[data-view]")) link.href = "#";
const showView = featureTable(document.getElementById("all-features"));
const sampleList = sampleTable(document.getElementById("all-samples"));
document.addEventListener("pointermove", point);
document.addEventListener("pointerdown", point); // A finger does not hover.
document.addEventListener("scroll", hideTip, true);
document.addEventListener("click", choose);
