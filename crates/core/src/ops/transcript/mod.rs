//! One run as it happened: its rows of every table, in order, with the whole of each tool call.

mod order;

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use runlake_formats::rows::{Call, FailedCall, Message, Money, Run, ToolCall};
use runlake_formats::text::Text;
use runlake_json::time::Time;
use runlake_store::{Error, Result, StoredRow, View, index};
use serde::Serialize;

/// How many of the runs that an ambiguous id fits are named.
const SHOWN_RUNS: usize = 5;
/// How deep sub-agents are followed.
const DEPTH: usize = 32;

/// A run with its steps. The other fields are those of its row in `runs`.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the reference of the tables describes each")]
pub struct Transcript {
    pub run_id: String,
    pub format: String,
    pub labels: BTreeMap<String, String>,
    pub title: Option<String>,
    pub status: Option<String>,
    pub outcome: Option<String>,
    pub error: Option<String>,
    pub started_at: Option<DateTime<Utc>>,
    pub ended_at: Option<DateTime<Utc>>,
    pub calls: i64,
    pub total_tokens: Option<i64>,
    pub cost_usd: Option<f64>,
    pub total_cost_usd: Option<f64>,
    pub unpriced_calls: i64,
    pub steps: Vec<Step>,
}

/// Something that happened in a run. The fields are those of its table.
#[derive(Debug, Clone, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "the reference of the tables describes each")]
pub enum Step {
    Message {
        created_at: Option<DateTime<Utc>>,
        role: Option<String>,
        sender: Option<String>,
        content: String,
        kind: Option<String>,
    },
    Call {
        created_at: Option<DateTime<Utc>>,
        call_id: String,
        model: Option<String>,
        input_tokens: Option<i64>,
        cache_read_tokens: Option<i64>,
        output_tokens: Option<i64>,
        cost_usd: Option<f64>,
        duration_ms: Option<i64>,
    },
    FailedCall {
        created_at: Option<DateTime<Utc>>,
        model: Option<String>,
        status: Option<i64>,
        error_kind: Option<String>,
    },
    /// Its arguments and its result are whole.
    ToolCall {
        created_at: Option<DateTime<Utc>>,
        tool_call_id: String,
        name: Option<String>,
        arguments: Option<String>,
        result: Option<String>,
        is_error: Option<bool>,
        duration_ms: Option<i64>,
        exit_code: Option<i64>,
    },
    /// A sub-agent.
    Run(Box<Transcript>),
}

fn owned(text: &Option<Text>) -> Option<String> {
    text.as_deref().map(String::from)
}

fn dollars(money: Option<Money>) -> Option<f64> {
    money.map(|money| money.0 as f64 / 1e9)
}

/// The run whose id is `start`, or else the only one whose id starts so.
pub fn transcript(view: &View, start: &str) -> Result<Transcript> {
    let (run, others) = find_run(view, start)?;
    run_transcript(view, &run, &others, &mut Vec::new())
}

/// That run, and a list that has all sub-agents of the store.
pub(super) fn find_run(view: &View, start: &str) -> Result<(Run, Vec<Run>)> {
    let mut runs = view.pick(|run: Run| {
        (run.run_id.starts_with(start) || run.parent_run_id.is_some()).then_some(run)
    })?;
    runs.sort_by(|a, b| (&a.run_id, b.calls, &a.format).cmp(&(&b.run_id, a.calls, &b.format)));
    // Of several formats that saw one run, the one that is credited with its calls comes first.
    let mut fitting: Vec<&Run> = runs
        .iter()
        .filter(|run| run.run_id.starts_with(start))
        .collect();
    fitting.dedup_by_key(|run| run.run_id.clone());
    match fitting[..] {
        [] => Err(Error::not_found(format!(
            "no run has an id that starts with `{start}`; `runlake usage --by run` lists them"
        ))),
        [run, ..] if fitting.len() == 1 || &*run.run_id == start => Ok((run.clone(), runs)),
        _ => {
            let names: Vec<&str> = fitting
                .iter()
                .take(SHOWN_RUNS)
                .map(|run| &*run.run_id)
                .collect();
            Err(Error::invalid(format!(
                "{} runs have an id that starts with `{start}`, such as {}",
                fitting.len(),
                names.join(", ")
            )))
        }
    }
}

/// `above` has the runs that it is nested in.
fn run_transcript(
    view: &View,
    run: &Run,
    others: &[Run],
    above: &mut Vec<Text>,
) -> Result<Transcript> {
    above.push(run.run_id.clone());
    let mut children = Vec::new();
    for child in others.iter().filter(|child| {
        child.parent_run_id.as_ref() == Some(&run.run_id) && child.format == run.format
    }) {
        if !above.contains(&child.run_id) && above.len() < DEPTH {
            children.push((
                child.started_at,
                run_transcript(view, child, others, above)?,
            ));
        }
    }
    above.pop();
    let is_its = |format: &Text, run_id: &Option<Text>| {
        *format == run.format && run_id.as_ref() == Some(&run.run_id)
    };
    let rows = order::Rows {
        messages: rows_of(view, run, |row: &Message| is_its(&row.format, &row.run_id))?,
        calls: rows_of(view, run, |row: &Call| is_its(&row.format, &row.run_id))?,
        failures: rows_of(view, run, |row: &FailedCall| {
            is_its(&row.format, &row.run_id)
        })?,
        tool_calls: rows_of(view, run, |row: &ToolCall| is_its(&row.format, &row.run_id))?,
        children,
    };
    Ok(Transcript {
        run_id: run.run_id.to_string(),
        format: run.format.to_string(),
        labels: serde_json::from_str(&run.labels).unwrap_or_default(),
        title: run.title.clone(),
        status: owned(&run.status),
        outcome: run.outcome.map(|outcome| outcome.word().into()),
        error: run.error.clone(),
        started_at: run.started_at.map(Time::utc),
        ended_at: run.ended_at.map(Time::utc),
        calls: run.calls,
        total_tokens: run.total_tokens,
        cost_usd: dollars(run.cost_usd),
        total_cost_usd: dollars(run.total_cost_usd),
        unpriced_calls: run.unpriced_calls,
        steps: rows.into_steps(),
    })
}

fn rows_of<R: StoredRow>(view: &View, run: &Run, is_its: impl Fn(&R) -> bool) -> Result<Vec<R>> {
    let mut rows = Vec::new();
    for file in view.files_with(R::TABLE, [index::alias("run_id", &run.run_id)])? {
        let is_of_run = |id: &Option<Text>| id.as_ref() == Some(&run.run_id);
        view.source(&file)?
            .rows_where("run_id", is_of_run, None, |batch| {
                rows.extend(R::decode(&batch)?.into_iter().filter(&is_its));
                Ok(())
            })?;
    }
    Ok(rows)
}
