
// The totals, and the cards of the whole range.

const COLOURS = ["#2f6fd0", "#e8862e", "#2fa37c", "#c9475a", "#8562c9", "#c7a82b", "#3fb0cf", "#9aa4b1"];
const HOUR = 3600e3;

// Each row is its name and its figures. Together they have every call. A long list of `ranked` rows is folded.
function costTable(parent, heading, rows, ranked = []) {
  const cost = dollars([...ranked.slice(0, ROWS), ...rows].map(([, figures]) => figures.cost));
  const cells = ([name, { calls, tokens, cost: usd, unpriced }]) => [name, whole(calls), whole(tokens), [cost(usd), unpriced && `${whole(unpriced)} unpriced`]];
  const asRow = (row) => ({ size: row[1].isRest ? 0 : row[1].cost, cells: cells(row) });
  const together = (rest) => [counted(rest.length, "other"), { ...added(rest.map(([, figures]) => ({ figures }))), isRest: true }];
  table(parent, [heading, "Calls", "Tokens", "Cost"], [...folded(ranked, asRow, together), ...rows.map(asRow)], cells(["Total", data.total]));
}

function rankingCard(title, { name, rows, omitted, others, unknown }, describe = (value) => value) {
  const rest = [[`${whole(omitted)} more, each cheaper than those`, { ...others, isRest: true }], [`(no ${name})`, unknown]];
  costTable(card(title), name, rest.filter(([, figures]) => figures.calls), rows.map((row) => [describe(row.names[0]), row.figures]));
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
      onClick: (_, [item]) => item && pickPeriod?.(data.period, axis[item.index].points[0]?.names[0]),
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
  const { rows, omitted, unknown } = data.columns[0];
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
  const by = data.columns[0].name;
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

function monthlyTotals() {
  const months = data.months.filter(({ names }) => names[0]);
  const partial = new Set(allPeriods.filter((period) => period.isPartial).map((period) => period.name));
  const remark = ({ names: [name] }) => partial.has(name) && "covered only in part";
  costTable(card("Total by month"), "month", [...months.map((month) => [[month.names[0], remark(month)], month.figures]), ...data.months.filter(({ names }) => !names[0]).map(({ figures }) => ["No time", figures])]);
}

function change({ scope, rows, omitted, others, total }) {
  if (!total.before) return void card("Change from the period before", "That period has no cost.");
  const all = [...rows, ...(omitted ? [{ ...others, name: counted(omitted, "other") }] : [])];
  const [before, signed] = [dollars(all.map((row) => row.before)), dollars(all.map((row) => row.change), "exceptZero")];
  const causes = ["number of calls", "size of calls", "caching", "rates"];
  const why = (row) => row.causes.map((usd, index) => Math.abs(usd) >= 5e-5 && `${signed(usd)} ${causes[index]}`).filter(Boolean).join(", ");
  const cells = (row) => [[nameOf(row.name), why(row)], before(row.before), signed(row.change)];
  table(card("Change from the period before", `The whole range, ${scope}.${total.partial ? " One of the two is covered only in part." : ""}`), [data.columns[0].name, "Before", "Change"], all.map((row) => ({ cells: cells(row) })), cells({ ...total, name: "Total" }));
}

// All that ever fail are shown, the worst rate first.
function outcomes(title, heading, noun, unknown, all, note) {
  const section = card(title, all.length ? note : `No ${noun.toLowerCase()}.`);
  const sorted = all.toSorted((a, b) => b.failed / (b.known || 1) - a.failed / (a.known || 1) || b.total - a.total);
  const shown = sorted.filter((row, index) => row.failed || index < ROWS || all.length <= 2 * ROWS);
  const together = (name, rows) => ({ name, ...Object.fromEntries(["total", "known", "failed"].map((field) => [field, sum(rows, (row) => row[field])])) });
  const rest = sorted.slice(shown.length);
  if (rest.length) shown.push(together(counted(rest.length, "other"), rest));
  const cells = ({ name, total, known, failed }) => [nameOf(name), whole(total), unknown && whole(total - known), whole(failed), percent(failed, known)].filter((cell) => cell !== null);
  if (all.length) table(section, [heading, noun, unknown, "Failed", "Rate"].filter(Boolean), shown.map((row) => ({ size: row.failed / (row.known || 1), cells: cells(row) })), cells(together("Total", all)));
}

function failedCalls() {
  const rows = data.callOutcomes.map(({ service, model, total, failed, limited }) => {
    const name = [[service, model].filter(Boolean).join(" · ") || "(none)", limited && `${whole(limited)} rate-limited`];
    return { name, total, known: total, failed };
  });
  outcomes("Failed model calls", "Service and model", "Requests", null, rows, "Each try is a request. One that failed was not billed.");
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
const [requests, failures] = [sum(data.callOutcomes, (row) => row.total), sum(data.callOutcomes, (row) => row.failed)];
const tiles = [
  ["Cost", money(total.cost)],
  ["Model calls", whole(total.calls)],
  ["Failed calls", failures ? `${whole(failures)} (${Math.round((100 * failures) / requests) || "<1"}%)` : "0"],
  ["Input tokens", short(total.input)],
  ["Output tokens", short(total.output)],
  ["Cache hit rate", percent(total.cacheRead, total.input)],
];
for (const [label, value] of requests ? tiles : []) {
  const tile = add(document.getElementById("totals"), "div");
  add(tile, "span", label);
  add(tile, "b", value);
}

const pickPeriod = allPeriods.length && total.cost ? whatChanged() : null;
if (data.notes.length) {
  const list = add(add(document.getElementById("cards"), "section", undefined, "notes"), "ul");
  data.notes.forEach((note) => add(list, "li", `${note[0].toUpperCase()}${note.slice(1)}.`));
}
// A label that few calls have says little, and goes to the end.
const isSparse = ({ unknown }) => unknown.calls > 0.75 * total.calls;
if (total.calls) {
  monthlyTotals();
  if (data.change) change(data.change);
}
if (failures) failedCalls();
if (total.calls) {
  charts();
  for (const ranking of [...data.columns, ...data.labels.filter((label) => !isSparse(label))]) {
    rankingCard(`${ranking === data.columns[0] ? "Total" : "Cost"} by ${ranking.name}`, ranking);
  }
  rankingCard("Dearest runs", data.dearestRuns, describeRun);
  latency();
}
if (total.calls || data.runOutcomes.length) {
  outcomes("Failed runs", "Service or source", "Runs", "No outcome", data.runOutcomes, "A run that got past failed calls has not failed.");
  outcomes("Failed tool calls", "Tool", "Calls", "No result", data.toolOutcomes);
}
if (total.calls) data.labels.filter(isSparse).forEach((ranking) => rankingCard(`Cost by ${ranking.name}`, ranking));
if (total.unpriced) {
  const rows = data.unpriced.map(({ names, figures }) => ({ size: figures.unpriced, cells: [nameOf(names[0]), whole(figures.unpriced), whole(figures.calls)] }));
  table(card("Not in the cost"), ["Model", "Unpriced calls", "Of"], rows, ["Total", whole(total.unpriced), whole(sum(data.unpriced, (row) => row.figures.calls))]);
}
