
// The section that leads the page: what rose in one period, by the model or a label.

// How many periods are offered beside the one that is shown.
const OTHER_RISES = 3;
const { groupings, firstCall, since } = data.periods;

// Each period gets its cost, the period before it, and its figures by grouping and value.
const listed = data.periods.list.map((period) => ({ ...period, cost: 0, figures: groupings.map(() => new Map()) }));
for (const [grouping, place, value, cost, calls, story] of data.periods.rows) {
  listed[place].figures[grouping].set(value, { cost, calls, story });
  if (grouping === 0) listed[place].cost += cost;
}
const knownSince = (period) => Math.max(firstCall, period.length === "range" ? 0 : (since ?? 0));
for (const period of listed) Object.assign(period, { before: listed[period.before], isFirst: period.start <= knownSince(period) });
// The range before is there only to compare with.
const allPeriods = listed.filter((period) => period.length !== "range" || period.before).sort((a, b) => a.start - b.start);

const NOTHING = { cost: 0, calls: 0 };
const signedMoney = (usd) => dollars([usd], "exceptZero")(usd);
const periodName = ({ length, name }) => ({ week: `Week of ${name}`, hour: name.slice(0, 16).replace("T", " ") })[length] ?? name;
const valueName = (grouping, value) => groupings[grouping].values[value] ?? (value === data.periods.others ? "other values" : `(no ${groupings[grouping].name})`);

// A period that began before the data did is scaled up, so that the next one does not seem to rise.
function rise({ cost, before, isFirst }) {
  if (isFirst) return 0;
  if (!before) return cost;
  const known = before.isPartial ? (before.end - Math.max(before.start, knownSince(before))) / (before.end - before.start) : 1;
  return cost - before.cost / Math.max(known, 1 / 7);
}

// The period that the page opens on: the largest rise, unless the first period or the whole range stands out more.
function leadingPeriod(byRise) {
  const [first, second] = byRise.toSorted((a, b) => a.start - b.start);
  const fall = first.isFirst && second ? first.cost - second.cost : 0;
  const range = allPeriods.find((period) => period.length === "range");
  const least = 2 * Math.max(rise(byRise[0]), 0);
  if (range && rise(range) > least) return range;
  return fall > least ? first : byRise[0];
}

// The largest change first.
function changesOf(period, grouping) {
  const [now, before] = [period, period.before].map((one) => one?.figures[grouping] ?? new Map());
  const change = (value) => ({ name: valueName(grouping, value), isNamed: value < data.periods.others, now: now.get(value) ?? NOTHING, before: before.get(value) ?? NOTHING });
  const changes = [...new Set([...now.keys(), ...before.keys()])].map(change);
  return changes.map((one) => ({ ...one, change: one.now.cost - one.before.cost })).sort((a, b) => b.change - a.change);
}

// The first label of which one value rose at least half as much as any value of any grouping, or else the model.
function tellingGrouping(period) {
  const varied = [...groupings.keys()].filter((place) => place > 0 && changesOf(period, place).length > 1);
  const largest = (place) => changesOf(period, place).find((one) => one.isNamed)?.change ?? 0;
  const most = Math.max(...[0, ...varied].map(largest));
  return varied.find((place) => largest(place) >= most / 2) ?? 0;
}

function runsSentence({ now, before, change }, isFirst) {
  const { runs, costOfRuns, dearest } = now.story;
  const against = (text) => (isFirst ? "" : `, against ${text}`);
  if (!runs[0]) return `${counted(now.calls, "call")} in no run${against(whole(before.calls))}.`;
  const outside = [now.cost - costOfRuns[0], before.cost - costOfRuns[1]];
  const ofCalls = outside[0] - outside[1] > change / 10 ? `Calls in no run cost ${money(outside[0])}${against(money(outside[1]))}. ` : "";
  const each = (side) => (runs[side] ? `${counted(runs[side], "run")} at ${money(costOfRuns[side] / runs[side])}` : "none");
  const share = sum(dearest, ([, cost]) => cost) / now.cost;
  const shape = share >= 0.5 ? "A few large runs" : "Spread over many runs";
  const ofDearest = runs[0] > dearest.length && !ofCalls ? ` ${shape}: the dearest ${dearest.length} are ${Math.round(100 * share)}% of the cost.` : "";
  return `${ofCalls}${each(0)}${runs[0] > 1 ? " on average" : ""}${against(each(1))}.${ofDearest}`;
}

function tellRise(parent, one, grouping, isFirst) {
  const { name, now, before, change } = one;
  const block = add(parent, "article");
  add(block, "h3", `${name}: ${isFirst ? money(now.cost) : signedMoney(change)}`);
  const other = grouping === 0 ? 1 : 0;
  const beside = groupings[other]?.values[now.story.beside];
  const mostly = beside === undefined ? "" : ` Mostly the ${groupings[other].name} ${beside}.`;
  add(block, "p", `${isFirst ? "" : `From ${money(before.cost)} to ${money(now.cost)}.`}${mostly} ${runsSentence(one, isFirst)}`.trim());
  const causes = data.periods.causes.map((cause, place) => [cause, now.story.causes[place]]);
  const main = causes.filter(([, usd]) => usd >= change / 20).sort((a, b) => b[1] - a[1]).slice(0, 4);
  const amount = dollars(main.map(([, usd]) => usd));
  add(block, "p", `${isFirst ? "Spent on" : "The rise went to"} ${main.map(([cause, usd]) => `${cause} (${amount(usd)})`).join(", ")}.`);
  const cost = dollars(now.story.dearest.map(([, usd]) => usd));
  const rows = now.story.dearest.map(([id, usd, calls]) => ({ cells: [describeRun(id), whole(calls), cost(usd)] }));
  if (!rows.length) return;
  table(block, ["Its dearest runs", "Calls", "Cost"], rows);
  addRemark(block, command("explain", now.story.dearest[0][0]));
}

function changeTable(parent, changes, grouping) {
  const together = (name, some) => {
    const side = (which) => ({ cost: sum(some, (one) => one[which].cost), calls: sum(some, (one) => one[which].calls) });
    return { name, now: side("now"), before: side("before"), change: sum(some, (one) => one.change) };
  };
  const figures = changes.flatMap((one) => [one.now.cost, one.before.cost]);
  const [cost, signed] = [dollars(figures), dollars(figures, "exceptZero")];
  const asRow = ({ name, now, before, change }) => ({ size: Math.max(change, 0), cells: [name, whole(now.calls), cost(before.cost), cost(now.cost), signed(change)] });
  const rows = folded(changes.toSorted((a, b) => Math.abs(b.change) - Math.abs(a.change)), asRow, (rest) => together(counted(rest.length, "other"), rest));
  table(parent, [groupings[grouping].name, "Calls", "Before", "Cost", "Change"], rows, asRow(together("Total", changes)).cells);
}

function showPeriod(parent, period, grouping) {
  const { length, cost, before, isFirst, isPartial } = period;
  const earlier = before?.cost ?? 0;
  const change = isFirst ? `, and no ${length} before it to compare with` : `, ${signedMoney(cost - earlier)} on the ${length} before`;
  add(parent, "p", `${periodName(period)}: ${money(cost)}${change}.`, "lead");
  const partial = [isPartial && `this ${length}`, before?.isPartial && `the ${length} before`].filter(Boolean);
  if (partial.length) add(parent, "p", `The data covers only part of ${partial.join(" and of ")}.`, "note");
  const changes = changesOf(period, grouping);
  const rises = changes.filter((one) => one.now.story && one.change >= changes[0].change / 10);
  const blocks = add(parent, "div", undefined, "rises");
  rises.forEach((one) => tellRise(blocks, one, grouping, isFirst));
  if (!rises.length) add(parent, "p", `No ${groupings[grouping].name} cost more than before.`);
  changeTable(parent, changes, grouping);
}

function choice(parent, name) {
  const select = add(add(parent, "label", name), "select");
  select.setAttribute("aria-label", name);
  return select;
}

// Returns a function that shows the period of some length which has a given name.
function whatChanged() {
  const section = card("What changed");
  section.id = "changes";
  const controls = add(section, "div", undefined, "controls");
  const [periodChoice, groupingChoice] = [choice(controls, "Period"), choice(controls, "By")];
  const ofLength = (length) => allPeriods.filter((period) => period.length === length);
  for (const length of ["range", "month", "week", "day", "hour"].filter((length) => ofLength(length).length)) {
    const group = add(periodChoice, "optgroup");
    group.label = `By ${length}`;
    for (const period of ofLength(length)) {
      const change = period.isFirst ? "" : ` (${signedMoney(period.cost - (period.before?.cost ?? 0))})`;
      add(group, "option", periodName(period) + change).value = allPeriods.indexOf(period);
    }
  }
  groupings.forEach(({ name }, place) => (add(groupingChoice, "option", name).value = place));
  const body = add(section, "div");
  const others = add(section, "p", undefined, "controls");

  // Weeks even out weekends. With fewer than three, a shorter period tells more.
  const length = ["week", "day", "hour", "month"].find((length) => ofLength(length).length > 2) ?? allPeriods.at(-1).length;
  const byRise = ofLength(length).toSorted((a, b) => rise(b) - rise(a));
  let isGroupingChosen = false;
  function show(period) {
    periodChoice.value = allPeriods.indexOf(period);
    if (!isGroupingChosen) groupingChoice.value = tellingGrouping(period);
    body.replaceChildren();
    showPeriod(body, period, Number(groupingChoice.value));
    const rises = byRise.filter((other) => other !== period && rise(other) > 0).slice(0, OTHER_RISES);
    others.replaceChildren(rises.length ? "Other rises:" : "");
    rises.forEach((other) => (add(others, "button", `${periodName(other)} ${signedMoney(other.cost - (other.before?.cost ?? 0))}`).onclick = () => show(other)));
  }
  periodChoice.onchange = () => show(allPeriods[periodChoice.value]);
  groupingChoice.onchange = () => {
    isGroupingChosen = true;
    periodChoice.onchange();
  };
  show(leadingPeriod(byRise));
  return (length, name) => {
    const period = ofLength(length).find((period) => period.name === name);
    if (!period) return;
    show(period);
    section.scrollIntoView();
  };
}
