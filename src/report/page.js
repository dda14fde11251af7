"use strict";
// Text from the data reaches the page only through textContent, attributes and canvas.
const data = JSON.parse(document.getElementById("data").textContent);
const COLOURS = ["#2f6fd0", "#e8862e", "#2fa37c", "#c9475a", "#8562c9", "#c7a82b", "#3fb0cf", "#9aa4b1"];
const HOUR = 3600e3;

const whole = (n) => n.toLocaleString("en-US");
const short = (n) => n.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 });
const percent = (part, all) => (all ? `${((100 * part) / all).toFixed(1)}%` : "–");
const money = (usd, digits = usd > 0 && usd < 0.1 ? 4 : 2) =>
  usd === null ? "–" : usd.toLocaleString("en-US", { style: "currency", currency: "USD", maximumFractionDigits: digits });
const nameOf = (text) => text ?? "(none)";

function add(parent, tag, text, className) {
  const element = parent.appendChild(document.createElement(tag));
  if (text !== undefined) element.textContent = text;
  if (className) element.className = className;
  return element;
}

// Returns the place for the card's content, or nothing if the card only says that it is empty.
function card(title, emptyNote, className) {
  const section = add(document.getElementById("cards"), "section");
  add(section, "h2", title);
  return emptyNote ? void add(section, "p", emptyNote, "empty") : add(section, "div", undefined, className);
}

// Each row is the length of its bar, then its cells.
function table(title, headings, rows, emptyNote) {
  const place = card(title, !rows.length && emptyNote, "scroll");
  if (!place) return;
  const element = add(place, "table");
  const head = add(element, "tr");
  headings.forEach((heading) => add(head, "th", heading));
  const longest = Math.max(...rows.map((row) => row[0]));
  for (const [size, ...cells] of rows) {
    const line = add(element, "tr");
    const [first] = cells.map((cell) => add(line, "td", cell));
    first.title = cells[0];
    first.style.setProperty("--share", `${longest ? (100 * size) / longest : 0}%`);
  }
}

// The periods that have data, with the quiet ones between them.
function periods() {
  const known = [...new Set(data.series.map((point) => point.names[0]).filter(Boolean))];
  const step = { hour: HOUR, day: 24 * HOUR, week: 168 * HOUR }[data.period];
  const after = (name) => {
    const time = new Date(data.period === "hour" ? `${name.slice(0, 19)}Z` : name);
    step ? time.setTime(time.getTime() + step) : time.setUTCMonth(time.getUTCMonth() + 1);
    return time.toISOString().slice(0, Math.min(name.length, 19)) + name.slice(19);
  };
  return known.flatMap((name, index) => {
    const run = [name];
    // A stray date far from the rest is not worth a wide blank.
    while (run.length <= 200 && Date.parse(after(run.at(-1))) < Date.parse(known[index + 1])) run.push(after(run.at(-1)));
    return run.length > 200 ? [name] : run;
  });
}

function chart(title, type, datasets, unit, { exact, tick, max }) {
  const place = card(title, !axis.length && "No call has a time.", "chart");
  if (!place) return;
  const canvas = add(place, "canvas");
  canvas.setAttribute("role", "img");
  canvas.setAttribute("aria-label", title);
  const stacked = type === "bar";
  const labels = axis.map((name) => (data.period === "hour" ? name.slice(5, 16).replace("T", " ") : name));
  new Chart(canvas, {
    type,
    data: { labels, datasets },
    options: {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: "index", intersect: false },
      scales: {
        x: { stacked, offset: true, grid: { display: false }, ticks: { maxRotation: 0, autoSkipPadding: 18 }, title: { display: true, text: `${data.period} (${data.zone})` } },
        y: { stacked, min: 0, max, ticks: { callback: (value) => tick(value), maxTicksLimit: 6 }, title: { display: true, text: unit } },
      },
      plugins: {
        legend: { display: stacked, position: "bottom", labels: { boxWidth: 10, boxHeight: 10, font: { size: 11 } } },
        tooltip: { filter: (item) => !stacked || item.raw > 0, callbacks: { label: (item) => `${item.dataset.label}: ${exact(item.raw)}` } },
      },
    },
  });
}

function sums(field, keep) {
  const totals = new Map();
  for (const { names: [period, model], figures } of data.series) {
    if (keep(model)) totals.set(period, (totals.get(period) ?? 0) + (figures[field] ?? 0));
  }
  return axis.map((period) => totals.get(period) ?? 0);
}

// The dearest models each get a colour, the same in both charts, and the rest share the last.
function byModel(field) {
  const names = data.models.map((model) => model.names[0]);
  const own = names.length > COLOURS.length ? names.slice(0, COLOURS.length - 1) : names;
  const groups = own.map((name) => [nameOf(name).slice(0, 40), (model) => model === name]);
  if (own !== names) groups.push([`${names.length - own.length} other models`, (model) => !own.includes(model)]);
  return groups.map(([label, keep], index) => ({ label, data: sums(field, keep), backgroundColor: COLOURS[index], maxBarThickness: 48 }));
}

const axis = periods();
const { total, days: [firstDay, lastDay] } = data;
const dates = firstDay && (firstDay === lastDay ? firstDay : `${firstDay} to ${lastDay}`);
document.getElementById("scope").textContent = [dates && `${dates} (${data.zone})`, data.key && `key ${data.key}`].filter(Boolean).join(" · ");
for (const [label, value] of [
  ["Cost", money(total.cost)],
  ["Model calls", whole(total.calls)],
  ["Input tokens", short(total.input)],
  ["Output tokens", short(total.output)],
  ["Cache hit rate", percent(total.cacheRead, total.input)],
  ["Unpriced calls", whole(total.unpriced)],
]) {
  const tile = add(document.getElementById("totals"), "div");
  add(tile, "span", label);
  add(tile, "b", value);
}
data.notes.forEach((note) => add(document.getElementById("notes"), "li", `${note}.`));

chart("Cost by model", "bar", byModel("cost"), "US dollars", { exact: money, tick: (usd) => (usd >= 1000 ? `$${short(usd)}` : money(usd)) });
chart("Tokens by model", "bar", byModel("tokens"), "tokens", { exact: whole, tick: short });
const inputs = sums("input", () => true);
const hits = sums("cacheRead", () => true).map((read, index) => (inputs[index] ? (100 * read) / inputs[index] : null));
const hitLine = { label: "Read from cache", data: hits, borderColor: COLOURS[2], backgroundColor: COLOURS[2], borderWidth: 2, pointRadius: 2, spanGaps: true, clip: false };
chart("Cache hit rate", "line", [hitLine], "share of input tokens", { exact: (share) => percent(share, 100), tick: (share) => `${share}%`, max: 100 });

const COSTS = ["Calls", "Tokens", "Cost"];
const costRow = (name, { calls, tokens, cost }) => [cost ?? 0, name, whole(calls), short(tokens), money(cost)];
table("Models", ["Model", ...COSTS], data.models.map((model) => costRow(nameOf(model.names[0]), model.figures)), "No calls.");
for (const { name, count, values } of data.labels) {
  const title = `Cost by ${name}${count > values.length ? ` (top ${values.length} of ${whole(count)})` : ""}`;
  table(title, [name, ...COSTS], values.map((value) => costRow(value.names[0], value.figures)));
}
table("Dearest runs", ["Run", ...COSTS], data.runs.map((run) => costRow(run.about?.title ?? run.names[0], run.figures)), "No call belongs to a run.");
const failureRow = ({ name, total, failed }) => [failed / total, nameOf(name), whole(total), whole(failed), percent(failed, total)];
table("Failed runs", ["Source", "Runs", "Failed", "Rate"], data.runFailures.map(failureRow), "No run has a status.");
table("Failed tool calls", ["Tool", "Calls", "Failed", "Rate"], data.toolFailures.map(failureRow), "No tool call has an outcome.");
const unpriced = data.models.filter((model) => model.figures.unpriced);
const unpricedRow = ({ names, figures }) => [figures.unpriced, nameOf(names[0]), whole(figures.unpriced), whole(figures.calls)];
table("Not in the cost", ["Model", "Unpriced calls", "Of"], unpriced.map(unpricedRow), "Every call is priced.");
