"use strict";
// Figures as text, and the elements that all parts of the page are made of.
// Text from the data reaches the page only through textContent, attributes and canvas.
const data = JSON.parse(document.getElementById("data").textContent);
// How many rows a long table shows until it is opened.
const ROWS = 10;

const whole = (n) => n.toLocaleString("en-US");
const short = (n) => n.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 });
const percent = (part, all) => (all ? `${((100 * part) / all).toFixed(1)}%` : "–");
const counted = (n, noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;
const nameOf = (text) => text ?? "(none)";
const sum = (items, value) => items.reduce((total, item) => total + (value(item) ?? 0), 0);

// A format for a column of dollars: cents, unless all are under half a dollar.
function dollars(column, signDisplay = "auto") {
  const digits = column.some((usd) => Math.abs(usd) >= 0.5) || !column.some(Boolean) ? 2 : 4;
  const style = { style: "currency", currency: "USD", minimumFractionDigits: digits, maximumFractionDigits: digits, signDisplay };
  const isTiny = (usd) => digits === 2 && signDisplay === "auto" && usd > 0 && usd < 0.005;
  return (usd) => (usd === null ? "–" : isTiny(usd) ? "<$0.01" : usd.toLocaleString("en-US", style));
}
const money = (usd) => dollars([usd])(usd);

function add(parent, tag, text, className) {
  const element = parent.appendChild(document.createElement(tag));
  if (text !== undefined) element.textContent = text;
  if (className) element.className = className;
  return element;
}

// A line breaks between its words, and not at the dashes of an option.
function addRemark(parent, text) {
  const small = add(parent, "small");
  for (const word of text.split(/( )/)) word.startsWith("--") ? add(small, "span", word) : small.append(word);
}

function card(title, note) {
  const section = add(document.getElementById("cards"), "section");
  add(section, "h2", title);
  if (note) add(section, "p", note, "note");
  return section;
}

// A row has its `cells`, each a text or a list of a text and the remarks below it, and the `size` of its bar.
// No table scrolls or cuts a cell. A row with `opens` is the sum of those rows, and gives way to them at a click.
function table(parent, headings, rows, total) {
  const element = add(parent, "table");
  const head = add(add(element, "thead"), "tr");
  headings.forEach((heading) => add(head, "th", heading));
  const longest = rows.reduce((most, row) => Math.max(most, row.size ?? 0), 0);
  const addRow = (part, { size, cells, opens }) => {
    const line = add(part, "tr");
    for (const [text, ...remarks] of cells.map((cell) => [cell].flat())) {
      const cell = add(line, "td");
      add(cell, "span", text);
      remarks.filter(Boolean).forEach((remark) => addRemark(cell, remark));
    }
    line.firstChild.style.setProperty("--share", `${longest && size ? (100 * size) / longest : 0}%`);
    if (opens) add(line.firstChild, "button", "Show").onclick = () => line.replaceWith(...opens().map((row) => addRow(part, row)));
    return line;
  };
  const body = add(element, "tbody");
  rows.forEach((row) => addRow(body, row));
  if (total) addRow(add(element, "tfoot"), { cells: total });
}

// The first rows, and one that opens to the rest. `together` makes it of those.
function folded(items, asRow, together) {
  if (items.length <= ROWS + 2) return items.map(asRow);
  const rest = items.slice(ROWS);
  return [...items.slice(0, ROWS).map(asRow), { ...asRow(together(rest)), size: 0, opens: () => rest.map(asRow) }];
}

// As a shell needs it.
const quoted = (word) => (/^[\w.:/@=+-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

// The command that does `verb` for a run, on the records that the page was made of.
function command(verb, id) {
  const words = id.startsWith("-") ? [...data.sourceArguments, "--", id] : [id, ...data.sourceArguments];
  return ["runlake", verb, ...words.map(quoted)].join(" ");
}

// Its name, and the remarks below that.
function describeRun(id) {
  const { owner, model, start, outcome, title } = data.runs[id];
  const date = start && new Date(start).toLocaleDateString("sv-SE", { timeZone: data.zone });
  return [[owner, model, id].filter(Boolean).join(" · "), title, [date, outcome].filter(Boolean).join(" · "), command("show", id)];
}
