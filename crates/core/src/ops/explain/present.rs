//! An explanation as Arrow and as text.

use std::cmp::Reverse;
use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, StringArray};
use chrono_tz::Tz;
use runlake_formats::text::{counted, grouped};
use runlake_json::json::Parsed;
use runlake_store::{Result, View};

use super::advice::best_changes;
use super::cause::Cause;
use super::load::{LoadedRun, ToolUse, subject};
use super::tally::Tally;
use crate::money::{dollars, money_column};
use crate::ops::usage::{local, unread};
use crate::text_table::with_total;
use crate::wording::printable;

/// How many causes have a line of their own in the text.
const SHOWN_CAUSES: usize = 7;
const SUBJECT_BYTES: usize = 36;

/// The answer to `DocumentStore::explain`. It prints as the command shows it.
#[derive(Debug, Clone)]
pub struct Explanation {
    heading: String,
    cost: i128,
    /// The dearest first.
    rows: Vec<Row>,
    /// Lists of things with their dollars, each under its title.
    lists: Vec<(&'static str, Vec<(i128, String)>)>,
    notes: Vec<String>,
}

#[derive(Debug, Clone)]
struct Row {
    cause: Cause,
    tool: Option<String>,
    cost: i128,
    detail: String,
}

impl Row {
    fn name(&self) -> String {
        let (_, words) = self.cause.names();
        match &self.tool {
            Some(tool) => format!("{words}: {tool}"),
            None => words.into(),
        }
    }
}

fn rows(tally: &Tally) -> Vec<Row> {
    let mut rows = Vec::new();
    for cause in Cause::ALL
        .into_iter()
        .filter(|cause| *cause != Cause::ToolResults)
    {
        let cost = tally.shares[cause].round() as i128;
        rows.push(Row {
            cause,
            tool: None,
            cost,
            detail: detail(cause, tally),
        });
    }
    for (name, sums) in &tally.tools {
        rows.push(Row {
            cause: Cause::ToolResults,
            tool: Some(name.to_string()),
            cost: sums.cost.round() as i128,
            detail: format!(
                "{}, {} in all",
                counted(sums.results, "result"),
                tokens(sums.tokens)
            ),
        });
    }
    rows.retain(|row| row.cost > 0);
    rows.sort_by_key(|row| Reverse(row.cost));
    // The dearest takes what rounding has left.
    let rest = tally.cost - rows.iter().map(|row| row.cost).sum::<i128>();
    if let Some(dearest) = rows.first_mut() {
        dearest.cost += rest;
    }
    rows
}

fn detail(cause: Cause, tally: &Tally) -> String {
    match cause {
        Cause::Prompt => format!(
            "every call starts with it: about {}",
            tokens(tally.prompt_tokens / tally.followed_calls.max(1) as f64)
        ),
        Cause::History => "earlier requests and replies, sent with each call".into(),
        Cause::CacheExpired => {
            let longest = tally
                .dearest_pauses
                .0
                .first()
                .map_or(0, |(.., pause)| pause.micros);
            let which = if tally.pauses > 1 {
                "; the dearest lasted"
            } else {
                " of"
            };
            format!(
                "paid again after {}{which} {}",
                counted(tally.pauses, "idle gap"),
                duration(longest)
            )
        }
        Cause::CacheRewritten => format!(
            "lost by {}, with no idle gap to be seen",
            counted(tally.rewrites, "call")
        ),
        Cause::Uncached => "never cached, and so at the full rate".into(),
        Cause::SubAgents => {
            let dearest = tally
                .dearest_sub_agents
                .0
                .first()
                .and_then(|(_, run, ())| run.id.as_deref());
            let which = if tally.sub_agents > 1 {
                ", the dearest"
            } else {
                ":"
            };
            format!(
                "{}{which} {}",
                counted(tally.sub_agents, "run"),
                dearest.unwrap_or_default()
            )
        }
        Cause::Other => "cache use outside a run, and charges per request".into(),
        Cause::Output => "replies, and the arguments of tool calls".into(),
        Cause::ToolResults | Cause::Reasoning | Cause::Searches => String::new(),
    }
}

fn tokens(count: f64) -> String {
    counted(count.round() as i64, "token")
}

/// As much of a random id as `show` and `explain` need.
fn short_id(id: &str) -> &str {
    let is_random = id.len() >= 32
        && id
            .bytes()
            .all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    // Some begin with the time, or with zeros.
    if is_random && !id.starts_with("000") {
        id[..13].trim_end_matches('-')
    } else {
        id
    }
}

fn duration(micros: i64) -> String {
    match micros / 60_000_000 {
        minutes @ ..120 => format!("{minutes} min"),
        minutes => format!("{} h", grouped((minutes + 30) / 60)),
    }
}

impl Explanation {
    /// `scope` says which calls it is of.
    pub(super) fn new(tally: Tally, scope: &str, zone: Tz, view: &View) -> Result<Self> {
        let in_run = |run: &LoadedRun| match &run.id {
            Some(id) if tally.runs > 1 => format!(", run {}", short_id(id)),
            _ => String::new(),
        };
        let named = |tool: &ToolUse| -> Result<String> {
            let Some(subject) = subject(view, tool.place)? else {
                let at = tool
                    .at
                    .map(|time| format!(" at {}", local(time.utc(), zone)));
                return Ok(format!("{}{}", tool.name, at.unwrap_or_default()));
            };
            Ok(format!("{}({})", tool.name, shortened(&subject)))
        };
        let is_slight = |cost: f64| 200.0 * cost < tally.cost as f64;
        let mut results = Vec::new();
        for (cost, run, (tool, result)) in &tally.dearest_results.0 {
            if !results.is_empty() && is_slight(*cost) {
                break;
            }
            let (size, calls) = (tokens(result.tokens), counted(result.calls, "call"));
            results.push((
                *cost,
                format!("{}: {size} for {calls}{}", named(tool)?, in_run(run)),
            ));
        }
        let mut repeats = Vec::new();
        for (cost, run, (tool, times)) in tally.dearest_repeats.0.iter().take(2) {
            if !repeats.is_empty() && is_slight(*cost) {
                break;
            }
            repeats.push((
                *cost,
                format!("{}: {} times{}", named(tool)?, grouped(times), in_run(run)),
            ));
        }
        let mut pauses = Vec::new();
        for (cost, run, pause) in tally.dearest_pauses.0.iter().take(2) {
            let until = local(pause.ended_at.utc(), zone);
            pauses.push((
                *cost,
                format!(
                    "{} idle until {until}{}",
                    duration(pause.micros),
                    in_run(run)
                ),
            ));
        }
        let lists = [
            (
                "The dearest tool results, with all that it cost to carry them:",
                results,
            ),
            (
                "Repeated identical tool calls, with the cost of carrying the repeats:",
                repeats,
            ),
            ("The dearest idle gaps:", pauses),
            (
                "What would have saved most, each by itself:",
                best_changes(&tally),
            ),
        ];
        let rounded = |(title, list): (_, Vec<(f64, String)>)| {
            (
                title,
                list.into_iter()
                    .map(|(cost, text)| (cost.round() as i128, text))
                    .collect(),
            )
        };

        let mut notes = Vec::new();
        if tally.unpriced > 0 {
            notes.push(format!(
                "{} unpriced, and left out of the cost; `runlake usage` says why",
                counted(tally.unpriced, "call")
            ));
        }
        if tally.without_cache_count > 0 {
            notes.push(format!(
                "{} with no cache count, taken as never cached; the provider may have cached them",
                counted(tally.without_cache_count, "call")
            ));
        }
        if view.state.meta.unread > 0 {
            notes.push(unread(view.state.meta.unread));
        }
        let runs = if tally.runs > 1 {
            format!(" in {},", counted(tally.runs, "run"))
        } else {
            String::new()
        };
        Ok(Self {
            heading: format!("{}{runs} {scope}", counted(tally.calls, "call")),
            cost: tally.cost,
            rows: rows(&tally),
            lists: lists.into_iter().map(rounded).collect(),
            notes,
        })
    }

    /// What the cost leaves out, a sentence each.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// One row for each cause, the dearest first: `cause`, `usd`, `kind`, `tool`, `is_apportioned` and `detail`. The
    /// dollars add up to the cost exactly.
    pub fn to_batch(&self) -> Result<RecordBatch> {
        let texts = |text: fn(&Row) -> Option<String>| {
            Arc::new(StringArray::from_iter(self.rows.iter().map(text))) as ArrayRef
        };
        let apportioned = self.rows.iter().map(|row| Some(row.cause.is_apportioned()));
        let columns = [
            ("cause", texts(|row| Some(row.name()))),
            (
                "usd",
                money_column(self.rows.iter().map(|row| Some(row.cost))),
            ),
            ("kind", texts(|row| Some(row.cause.names().0.into()))),
            ("tool", texts(|row| row.tool.clone())),
            (
                "is_apportioned",
                Arc::new(BooleanArray::from_iter(apportioned)),
            ),
            (
                "detail",
                texts(|row| (!row.detail.is_empty()).then(|| row.detail.clone())),
            ),
        ];
        Ok(RecordBatch::try_from_iter_with_nullable(
            columns.map(|(name, column)| (name, column, true)),
        )?)
    }

    /// For each line of the text: its name, its cost, whether that is apportioned, and its detail.
    /// Small causes share the last.
    fn lines(&self) -> Vec<(String, i128, bool, &str)> {
        let is_large = |row: &&Row| 100 * row.cost >= self.cost;
        let mut count = self.rows.iter().take(SHOWN_CAUSES).filter(is_large).count();
        if count + 1 == self.rows.len() {
            count += 1;
        }
        let (shown, rest) = self.rows.split_at(count);
        let mut lines = Vec::from_iter(shown.iter().map(|row| {
            (
                row.name(),
                row.cost,
                row.cause.is_apportioned(),
                &*row.detail,
            )
        }));
        if !rest.is_empty() {
            let is_apportioned = rest.iter().any(|row| row.cause.is_apportioned());
            let cost = rest.iter().map(|row| row.cost).sum();
            lines.push((
                counted(rest.len(), "smaller cause"),
                cost,
                is_apportioned,
                "--format csv lists them",
            ));
        }
        lines
    }

    /// The text, cut to `width` columns if given.
    #[doc(hidden)]
    pub fn render(&self, width: Option<usize>) -> String {
        let places = if self.cost < 1_000_000_000 { 4 } else { 2 };
        let mut text = format!(
            "{} for {}\n",
            dollars(self.cost, places),
            printable(&self.heading)
        );
        if self.rows.is_empty() {
            return text;
        }
        let mut table = vec![Vec::from(["cause", "cost", "share", ""].map(String::from))];
        for (name, cost, is_apportioned, detail) in self.lines() {
            let mark = if is_apportioned { "~" } else { "" };
            table.push(vec![
                printable(&name).into(),
                format!("{mark}{}", dollars(cost, places)),
                format!("{:.0}%", 100.0 * cost as f64 / self.cost as f64),
                printable(detail).into(),
            ]);
        }
        table.push(vec![
            "total".into(),
            dollars(self.cost, places),
            String::new(),
            String::new(),
        ]);
        text += &with_total(&table, vec![false, true, true, false], width);
        if self.rows.iter().any(|row| row.cause.is_apportioned()) {
            text += "~ is apportioned, by how the input grew from call to call and by the bytes of the results.\n";
        }
        text += "\n";
        let costs = self.lists.iter().flat_map(|(_, list)| list);
        let widest = costs
            .map(|(cost, _)| dollars(*cost, places).len())
            .max()
            .unwrap_or(0);
        for (title, list) in self.lists.iter().filter(|(_, list)| !list.is_empty()) {
            text += &format!("{title}\n");
            for (cost, what) in list {
                text += &format!(
                    "  {:>widest$}  {}\n",
                    dollars(*cost, places),
                    printable(what)
                );
            }
        }
        text
    }
}

/// One line of a command, a path or the main argument, cut in the middle, since its ends tell it from others.
fn shortened(subject: &str) -> String {
    let arguments = Parsed::new(subject);
    let main = arguments
        .root()
        .first_of(&["description", "url", "query", "pattern", "path"])
        .str();
    let line = Vec::from_iter(main.as_deref().unwrap_or(subject).split_whitespace()).join(" ");
    if line.len() <= SUBJECT_BYTES {
        return line;
    }
    let start = &line[..line.floor_char_boundary(SUBJECT_BYTES / 3)];
    let end = &line[line.ceil_char_boundary(line.len() - 2 * SUBJECT_BYTES / 3)..];
    format!("{start}…{end}")
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(None))
    }
}
