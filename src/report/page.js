"use strict";
// Text from the data reaches the page only through textContent, attributes and canvas.
const data = JSON.parse(document.getElementById("data").textContent);
const COLOURS = ["#2f6fd0", "#e8862e", "#2fa37c", "#c9475a", "#8562c9", "#c7a82b", "#3fb0cf", "#9aa4b1"];
const HOUR = 3600e3;
// How many rows a list of tools shows, besides all that fail.
const TOOLS = 10;

const whole = (n) => n.toLocaleString("en-US");
const short = (n) => n.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 });
const percent = (part, all) => (all ? `${((100 * part) / all).toFixed(1)}%` : "–");
const counted = (n, noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;
const nameOf = (text) => text ?? "(none)";
const sum = (items, value) => items.reduce((total, item) => total + (value(item) ?? 0), 0);

// A format for a column of dollars: cents, unless that would show one of them as nothing.
function dollars(column, signDisplay = "auto") {
  const digits = column.some((usd) => usd && Math.abs(usd) < 0.1) ? 4 : 2;
  const style = { style: "currency", currency: "USD", minimumFractionDigits: digits, maximumFractionDigits: digits, signDisplay };
  return (usd) => (usd === null ? "–" : usd.toLocaleString("en-US", style));
}
const money = (usd) => dollars([usd])(usd);

function add(parent, tag, text, className) {
  const element = parent.appendChild(document.createElement(tag));
  if (text !== undefined) element.textContent = text;
  if (className) element.className = className;
  return element;
}

function card(title, note) {
  const section = add(document.getElementById("cards"), "section");
  add(section, "h2", title);
  if (note) add(section, "p", note, "note");
  return section;
}

// A row has its `cells`, each a text or a list of a text and the remarks below it, and the `size` of its bar.
// No table scrolls or cuts a cell.
function table(parent, headings, rows, total) {
  const element = add(parent, "table");
  const head = add(add(element, "thead"), "tr");
  headings.forEach((heading) => add(head, "th", heading));
  const longest = rows.reduce((most, row) => Math.max(most, row.size ?? 0), 0);
  const addRow = (part, { size, cells }) => {
    const line = add(part, "tr");
    for (const [text, ...remarks] of cells.map((cell) => [cell].flat())) {
      const cell = add(line, "td");
      add(cell, "span", text);
      remarks.filter(Boolean).forEach((remark) => add(cell, "small", remark));
    }
    line.firstChild.style.setProperty("--share", `${longest && size ? (100 * size) / longest : 0}%`);
  };
  const body = add(element, "tbody");
  rows.forEach((row) => addRow(body, row));
  if (total) addRow(add(element, "tfoot"), { cells: total });
}

// Each row is its name and its figures. Together they have every call.
function costTable(parent, heading, rows) {
  const cost = dollars(rows.map(([, figures]) => figures.cost));
  const cells = ([name, { calls, tokens, cost: usd, unpriced }]) => [name, whole(calls), whole(tokens), [cost(usd), unpriced && `${whole(unpriced)} unpriced`]];
  table(parent, [heading, "Calls", "Tokens", "Cost"], rows.map((row) => ({ size: row[1].isRest ? 0 : row[1].cost, cells: cells(row) })), cells(["Total", data.total]));
}

function ranked({ rows, omitted, others, unknown }, describe, unknownName) {
  const rest = [[counted(omitted, "other"), { ...others, isRest: true }], [unknownName, unknown]].filter(([, figures]) => figures.calls);
  return [...rows.map((row) => [describe(row), row.figures]), ...rest];
}

function added(points) {
  const total = Object.fromEntries(Object.keys(data.total).map((field) => [field, sum(points, (point) => point.figures[field])]));
  return { ...total, cost: total.calls && total.unpriced === total.calls ? null : total.cost };
}

// The periods that have data, with the quiet ones between them. Hours are known by their start, since clocks change.
function periods() {
  const byStart = new Map();
  for (const point of data.series.filter((point) => point.names[0])) {
    const start = Date.parse(point.names[0]);
    if (!byStart.has(start)) byStart.set(start, []);
    byStart.get(start).push(point);
  }
  const step = { hour: HOUR, day: 24 * HOUR, week: 168 * HOUR }[data.period];
  const after = (start) => (step ? start + step : new Date(start).setUTCMonth(new Date(start).getUTCMonth() + 1));
  const known = [...byStart.keys()];
  const starts = known.flatMap((start, index) => {
    const run = [start];
    // A stray date far from the rest is not worth a wide blank.
    while (run.length <= 200 && after(run.at(-1)) < known[index + 1]) run.push(after(run.at(-1)));
    return run.length > 200 ? [start] : run;
  });
  const offsets = new Set(data.series.map((point) => point.names[0]?.slice(19)).filter(Boolean));
  const clock = new Intl.DateTimeFormat("sv-SE", { timeZone: data.zone, dateStyle: "short", timeStyle: "short" });
  const offset = new Intl.DateTimeFormat("en-US", { timeZone: data.zone, timeZoneName: "shortOffset" });
  const hour = (start) => clock.format(start).slice(5) + (offsets.size > 1 ? ` ${offset.formatToParts(start).at(-1).value}` : "");
  const name = (start) => (data.period === "hour" ? hour(start) : new Date(start).toISOString().slice(0, step ? 10 : 7));
  return starts.map((start) => ({ name: name(start), points: byStart.get(start) ?? [] }));
}

function chart(title, type, datasets, unit, { exact, tick, max }) {
  const section = card(title, !axis.length && "No call has a time.");
  if (!axis.length) return;
  const canvas = add(add(section, "div", undefined, "chart"), "canvas");
  canvas.setAttribute("role", "img");
  canvas.setAttribute("aria-label", title);
  const stacked = type === "bar";
  new Chart(canvas, {
    type,
    data: { labels: axis.map((period) => period.name), datasets },
    options: {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: "index", intersect: false },
      scales: {
        x: { stacked, offset: true, grid: { display: false }, ticks: { maxRotation: 0, autoSkipPadding: 18 }, title: { display: true, text: `${data.period} (${data.zone})` } },
        y: { stacked, min: 0, max, ticks: { callback: (value, _, ticks) => tick(value, ticks.map((other) => other.value)), maxTicksLimit: 6 }, title: { display: true, text: unit } },
      },
      plugins: {
        legend: { display: stacked, position: "bottom", labels: { boxWidth: 10, boxHeight: 10, font: { size: 11 } } },
        tooltip: { filter: (item) => !stacked || item.raw > 0, callbacks: { label: (item) => `${item.dataset.label}: ${exact(item.raw)}` } },
      },
    },
  });
  return section;
}

// The place for a chart's values, below it.
function values(section) {
  const details = add(section, "details");
  add(details, "summary", "Values");
  return details;
}

// The dearest groups each get a colour, the same in both charts, and the rest share the last.
function stacks(field) {
  const { rows, omitted, unknown } = data.rankings[0].ranking;
  const names = [...rows.map((row) => row.names[0]), ...(unknown.calls ? [null] : [])];
  const own = names.length > COLOURS.length ? names.slice(0, COLOURS.length - 1) : names;
  const groups = own.map((name) => [nameOf(name).slice(0, 40), (other) => other === name]);
  if (own !== names) groups.push([counted(names.length + omitted - own.length, "other"), (other) => !own.includes(other)]);
  const heights = (keep) => axis.map(({ points }) => sum(points, (point) => keep(point.names[1]) * point.figures[field]));
  return groups.map(([label, keep], index) => ({ label, data: heights(keep), backgroundColor: COLOURS[index], maxBarThickness: 48 }));
}

function withTimeless() {
  const points = data.series.filter((point) => !point.names[0]);
  return points.length ? [...axis, { name: "No time", points }] : axis;
}

function charts() {
  const by = data.rankings[0].name;
  const all = withTimeless();
  const cells = all.flatMap(({ name, points }) => points.map((point) => [[name, nameOf(point.names[1])], point.figures]));
  const costs = chart(`Cost by ${by}`, "bar", stacks("cost"), "US dollars", { exact: money, tick: (usd, ticks) => (ticks.at(-1) >= 1000 ? `$${short(usd)}` : dollars(ticks)(usd)) });
  const tokens = chart(`Tokens by ${by}`, "bar", stacks("tokens"), "tokens", { exact: whole, tick: short });
  [costs, tokens].filter(Boolean).forEach((section) => costTable(values(section), `${data.period}, ${by}`, cells));

  const totals = all.map(({ name, points }) => [name, added(points)]);
  const hits = totals.slice(0, axis.length).map(([, { cacheRead, input }]) => (input ? (100 * cacheRead) / input : null));
  const hitLine = { label: "Read from cache", data: hits, borderColor: COLOURS[2], backgroundColor: COLOURS[2], borderWidth: 2, pointRadius: 2, spanGaps: true, clip: false };
  const cache = chart("Cache hit rate", "line", [hitLine], "share of input tokens", { exact: (share) => percent(share, 100), tick: (share) => `${share}%`, max: 100 });
  const cacheCells = ([name, { cacheRead, input }]) => [name, whole(input), whole(cacheRead), percent(cacheRead, input)];
  if (cache) table(values(cache), [data.period, "Input", "Cached", "Rate"], totals.map((row) => ({ cells: cacheCells(row) })), cacheCells(["Total", data.total]));
}

function periodTotals() {
  const totals = withTimeless().map(({ name, points }) => [name, added(points)]);
  const changes = totals.map(([, { cost }], index) => (index && index < axis.length ? cost - totals[index - 1][1].cost : null));
  const change = dollars(changes, "exceptZero");
  const rows = totals.map(([name, figures], index) => [[name, changes[index] && `${change(changes[index])} on the ${data.period} before`], figures]).filter(([, { calls }]) => calls);
  const section = card(`Total by ${data.period}`);
  const place = rows.length > 12 ? values(section) : section;
  if (place !== section) place.firstChild.textContent = counted(rows.length, data.period);
  costTable(place, data.period, rows);
}

function change({ scope, rows, omitted, others, total }) {
  if (!total.before) return void card("Change from the period before", "That period has no cost.");
  const all = [...rows, ...(omitted ? [{ ...others, name: counted(omitted, "other") }] : [])];
  const [before, signed] = [dollars(all.map((row) => row.before)), dollars(all.map((row) => row.change), "exceptZero")];
  const causes = ["number of calls", "size of calls", "caching", "rates"];
  const why = (row) => row.causes.map((usd, index) => Math.abs(usd) >= 5e-5 && `${signed(usd)} ${causes[index]}`).filter(Boolean).join(", ");
  const cells = (row) => [[nameOf(row.name), why(row)], before(row.before), signed(row.change)];
  table(card("Change from the period before", `Cost ${scope}.`), [data.rankings[0].name, "Before", "Change"], all.map((row) => ({ cells: cells(row) })), cells({ ...total, name: "Total" }));
}

function describeRun({ names: [id, format], about }) {
  const date = about?.started_at && new Date(about.started_at).toLocaleDateString("sv-SE", { timeZone: data.zone });
  const quoted = /^\w[\w.:-]*$/.test(id) ? id : `-- '${id.replaceAll("'", "'\\''")}'`;
  return [about?.title ?? id, [date, format, about?.status ?? "no status"].filter(Boolean).join(" · "), `runlake show ${quoted}`];
}

// All that ever fail are shown, the worst rate first.
function outcomes(title, heading, noun, unknown, all) {
  const section = card(title, !all.length && `No ${noun.toLowerCase()}.`);
  const sorted = all.toSorted((a, b) => b.failed / (b.known || 1) - a.failed / (a.known || 1) || b.total - a.total);
  const shown = sorted.filter((row, index) => row.failed || index < TOOLS || all.length <= 2 * TOOLS);
  const together = (name, rows) => ({ name, ...Object.fromEntries(["total", "known", "failed"].map((field) => [field, sum(rows, (row) => row[field])])) });
  const rest = sorted.slice(shown.length);
  if (rest.length) shown.push(together(counted(rest.length, "other"), rest));
  const cells = ({ name, total, known, failed }) => [nameOf(name), whole(total), whole(total - known), whole(failed), percent(failed, known)];
  if (all.length) table(section, [heading, noun, unknown, "Failed", "Rate"], shown.map((row) => ({ size: row.failed / (row.known || 1), cells: cells(row) })), cells(together("Total", all)));
}

function latency() {
  const untimed = data.total.calls - sum(data.latency, (row) => row.timed);
  const section = card("Latency by model", untimed > 0 && `Leaves out ${counted(untimed, "call")} whose source gives no duration.`);
  const seconds = (ms) => `${(ms / 1000).toFixed(2)} s`;
  const rows = data.latency.map(({ name, timed, median, p95 }) => ({ size: p95, cells: [nameOf(name), whole(timed), seconds(median), seconds(p95)] }));
  if (rows.length) table(section, ["Model", "Calls", "Median", "p95"], rows);
}

const axis = periods();
const { total, days: [firstDay, lastDay] } = data;
const dates = firstDay && (firstDay === lastDay ? `on ${firstDay}` : `${firstDay} to ${lastDay}`);
document.getElementById("scope").textContent = total.calls ? [`Calls ${data.scope}`, dates].filter(Boolean).join(": ") : `No calls ${data.scope}.`;
const tiles = [
  ["Cost", money(total.cost)],
  ["Model calls", whole(total.calls)],
  ["Input tokens", short(total.input)],
  ["Output tokens", short(total.output)],
  ["Cache hit rate", percent(total.cacheRead, total.input)],
  ["Unpriced calls", whole(total.unpriced)],
];
if (data.change?.total.before) tiles.splice(1, 0, ["Change", dollars([total.cost], "exceptZero")(data.change.total.change)]);
for (const [label, value] of total.calls ? tiles : []) {
  const tile = add(document.getElementById("totals"), "div");
  add(tile, "span", label);
  add(tile, "b", value);
}
data.notes.forEach((note) => add(document.getElementById("notes"), "li", `${note}.`));

if (total.calls) {
  charts();
  data.rankings.forEach(({ name, ranking }, index) => {
    const title = index ? `Cost by ${name}` : `Total by ${name}`;
    costTable(card(title), name, ranked(ranking, (row) => row.names[0], `(no ${name})`));
  });
  costTable(card("Dearest runs"), "Run", ranked(data.runs, describeRun, "(no run)"));
  latency();
  periodTotals();
  if (data.change) change(data.change);
}
if (total.calls || data.runOutcomes.length) {
  outcomes("Failed runs", "Source", "Runs", "No status", data.runOutcomes);
  outcomes("Failed tool calls", "Tool", "Calls", "No result", data.toolOutcomes);
}
if (total.unpriced) {
  const rows = data.unpriced.map(({ names, figures }) => ({ size: figures.unpriced, cells: [nameOf(names[0]), whole(figures.unpriced), whole(figures.calls)] }));
  table(card("Not in the cost"), ["Model", "Unpriced calls", "Of"], rows, ["Total", whole(total.unpriced), whole(sum(data.unpriced, (row) => row.figures.calls))]);
}
