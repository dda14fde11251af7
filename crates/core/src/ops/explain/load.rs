//! Reading the calls and the tool calls of the runs that have any chosen call.

use arrow::array::RecordBatch;
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use runlake_formats::id::Id;
use runlake_formats::rows::{Call, Flags, Money};
use runlake_formats::text::Text;
use runlake_json::time::Time;
use runlake_store::schema::{Stored, Table, column};
use runlake_store::{DataFile, Result, View, index};

use super::{ExplainOptions, Matching};
use crate::ops::transcript::find_run;
use crate::price::{CacheRates, Prices};
use crate::time::TimeRange;

/// A run with all its calls, since those outside the choice show what the chosen ones carried.
#[derive(Default)]
pub struct LoadedRun {
    /// `None` for the calls that are in no run.
    pub id: Option<Text>,
    pub(super) is_sub_agent: bool,
    /// In order of time.
    pub calls: Vec<ModelCall>,
    pub(super) tools: Vec<ToolUse>,
}

/// What is needed of a row of `usage`.
pub struct ModelCall {
    pub(super) id: Id,
    pub is_chosen: bool,
    pub at: Option<Time>,
    pub model: Option<Text>,
    pub labels: Text,
    pub cost: Option<Money>,
    pub(super) flags: Flags,
    pub(super) input: f64,
    pub(super) read: f64,
    pub(super) written: f64,
    pub(super) output: f64,
    pub(super) reasoning: f64,
    pub(super) writes_for_an_hour: bool,
    pub(super) has_searches: bool,
    /// They are nothing unless it is chosen.
    pub(super) paid: Paid,
    pub(super) cache_rates: CacheRates,
}

/// The five parts of a call's cost, in billionths of a dollar.
#[derive(Clone, Copy, Default)]
pub(super) struct Paid {
    pub(super) fresh: f64,
    pub(super) read: f64,
    pub(super) written: f64,
    pub(super) output: f64,
    pub(super) other: f64,
}

/// What is needed of a row of `tool_calls`.
pub(super) struct ToolUse {
    pub(super) name: Text,
    /// The id of the model call that asked for it.
    pub(super) asked_by: Option<Id>,
    pub(super) at: Option<Time>,
    pub(super) result_bytes: Option<i64>,
    /// The length and the check of its arguments.
    pub(super) arguments: Option<(i64, i64)>,
    pub(super) place: Place,
}

/// Where a row of `tool_calls` is stored.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) file: usize,
    pub(super) group: usize,
    pub(super) row: usize,
}

/// In the order of their ids.
pub fn load_runs(
    view: &View,
    options: &ExplainOptions,
    matching: Option<&Matching>,
) -> Result<Vec<LoadedRun>> {
    options.range.check()?;
    let (family, sub_agents) = match &options.run {
        Some(start) => {
            let (top, below) = with_sub_agents(view, start)?;
            (
                Some(HashSet::from_iter(below.iter().cloned().chain([top]))),
                below,
            )
        }
        None => (None, all_sub_agents(view)?),
    };
    let is_chosen = |call: &Call| {
        options.range.contains(call.created_at)
            && options
                .key
                .as_deref()
                .is_none_or(|key| call.key.as_deref() == Some(key))
            && matching.is_none_or(|matching| matching.call_ids.contains(&call.call_id))
    };
    // Only the runs that reach into the range need be held.
    let in_range = match family {
        None if options.range != TimeRange::default() => Some(runs_in(view, options.range)?),
        _ => None,
    };
    let is_wanted = |call: &Call| match &call.run_id {
        Some(run) => family
            .as_ref()
            .or(in_range.as_ref())
            .is_none_or(|runs| runs.contains(run)),
        None => family.is_none() && is_chosen(call),
    };
    let files = match &family {
        Some(runs) => view.files_with(
            Table::Usage,
            runs.iter().map(|run| index::alias("run_id", run)),
        )?,
        None => view.state.files_of(Table::Usage).to_vec(),
    };
    let mut runs = HashMap::<Option<Text>, LoadedRun>::default();
    for (run, call) in read_calls(view, &files, is_wanted, is_chosen)?
        .into_iter()
        .flatten()
    {
        // Many runs have one call, and a list would begin with room for four.
        let new_run = || LoadedRun {
            calls: Vec::with_capacity(1),
            ..LoadedRun::default()
        };
        runs.entry(run).or_insert_with(new_run).calls.push(call);
    }
    runs.retain(|_, run| run.calls.iter().any(|call| call.is_chosen));
    let tools = read_tools(view, |run| runs.contains_key(run))?;
    for (run, tool) in tools.into_iter().flatten() {
        runs.entry(run).or_default().tools.push(tool);
    }
    let mut runs = Vec::from_iter(runs.into_iter().map(|(id, run)| LoadedRun {
        is_sub_agent: id.as_ref().is_some_and(|id| sub_agents.contains(id)),
        id,
        ..run
    }));
    runs.par_iter_mut().for_each(|run| {
        run.calls
            .sort_by_key(|call| (call.at, call.input as i64, call.id));
        run.tools.sort_by_key(|tool| tool.at);
    });
    runs.par_sort_unstable_by(|a, b| a.id.cmp(&b.id));
    Ok(runs)
}

/// The id of the run that begins with `start`, and those of its sub-agents at any depth.
fn with_sub_agents(view: &View, start: &str) -> Result<(Text, HashSet<Text>)> {
    let (top, others) = find_run(view, start)?;
    let mut below = HashSet::default();
    let mut parents = vec![&top.run_id];
    while let Some(parent) = parents.pop() {
        for child in others
            .iter()
            .filter(|run| run.parent_run_id.as_ref() == Some(parent))
        {
            if child.run_id != top.run_id && below.insert(child.run_id.clone()) {
                parents.push(&child.run_id);
            }
        }
    }
    Ok((top.run_id.clone(), below))
}

fn all_sub_agents(view: &View) -> Result<HashSet<Text>> {
    let mut found = HashSet::default();
    for file in view.state.files_of(Table::Runs) {
        let has_parent = |parent: &Option<Text>| parent.is_some();
        view.stored(file)?
            .rows_where("parent_run_id", has_parent, Some(&["run_id"]), |batch| {
                found.extend(column::<Text>(&batch, "run_id")?);
                Ok(())
            })?;
    }
    Ok(found)
}

/// Rows, each with its run.
type OfRuns<T> = Vec<(Option<Text>, T)>;

/// What `read` makes of each row group of `files`. It is also given the numbers of the file and of the group.
fn each_group<T: Send>(
    view: &View,
    files: &[DataFile],
    columns: Option<&[&str]>,
    read: impl Fn(&RecordBatch, usize, usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let sources = files
        .par_iter()
        .map(|file| view.stored(file))
        .collect::<Result<Vec<_>>>()?;
    let groups = sources
        .iter()
        .enumerate()
        .flat_map(|(file, source)| source.row_groups().map(move |group| (file, group)));
    let of_group = |(file, group): (usize, usize)| {
        read(&sources[file].row_group(group, columns)?, file, group)
    };
    Vec::from_iter(groups)
        .into_par_iter()
        .map(of_group)
        .collect()
}

fn runs_in(view: &View, range: TimeRange) -> Result<HashSet<Text>> {
    let mut files = view.state.files_of(Table::Usage).to_vec();
    files.retain(|file| range.overlaps(file.times));
    let found = each_group(
        view,
        &files,
        Some(&["run_id", "created_at"]),
        |batch, _, _| {
            let rows = column::<Option<Text>>(batch, "run_id")?
                .into_iter()
                .zip(column::<Option<Time>>(batch, "created_at")?);
            Ok(HashSet::from_iter(
                rows.filter(|(_, time)| range.contains(*time))
                    .filter_map(|(run, _)| run),
            ))
        },
    )?;
    Ok(found.into_iter().flatten().collect())
}

fn read_calls(
    view: &View,
    files: &[DataFile],
    is_wanted: impl Fn(&Call) -> bool + Sync,
    is_chosen: impl Fn(&Call) -> bool + Sync,
) -> Result<Vec<OfRuns<ModelCall>>> {
    let rates = view.settings()?.prices;
    let prices = Prices::new(view, &rates)?;
    each_group(view, files, None, |batch, _, _| {
        let mut pricer = prices.pricer();
        let mut known_rates = HashMap::default();
        let mut calls = Vec::new();
        for mut call in Call::decode(batch)?.into_iter().filter(&is_wanted) {
            if call.input_usd.is_none() {
                pricer.add_cost_parts(&mut call);
            }
            let cache_rates = *known_rates
                .entry(call.model.clone())
                .or_insert_with(|| pricer.cache_rates(&call));
            let is_chosen = is_chosen(&call);
            calls.push((
                call.run_id.take(),
                ModelCall::new(call, is_chosen, cache_rates),
            ));
        }
        calls.shrink_to_fit();
        Ok(calls)
    })
}

impl ModelCall {
    fn new(call: Call, is_chosen: bool, cache_rates: CacheRates) -> Self {
        let tokens = |count: Option<i64>| count.unwrap_or(0) as f64;
        let paid = |part: Option<Money>| {
            if is_chosen {
                part.unwrap_or_default().0 as f64
            } else {
                0.0
            }
        };
        Self {
            id: Id::of(&call.call_id),
            is_chosen,
            at: call.created_at,
            cost: call.cost_usd,
            flags: call.flags,
            input: tokens(call.input_tokens),
            read: tokens(call.cache_read_tokens),
            written: tokens(call.cache_write_tokens),
            output: tokens(call.output_tokens),
            reasoning: tokens(call.reasoning_tokens.min(call.output_tokens)),
            writes_for_an_hour: call.cache_write_1h_tokens > Some(0),
            has_searches: call.web_searches > Some(0),
            paid: Paid {
                fresh: paid(call.input_usd),
                read: paid(call.cache_read_usd),
                written: paid(call.cache_write_usd),
                output: paid(call.output_usd),
                other: paid(call.other_usd),
            },
            cache_rates,
            model: call.model,
            labels: call.labels,
        }
    }
}

fn read_tools(
    view: &View,
    is_wanted: impl Fn(&Option<Text>) -> bool + Sync,
) -> Result<Vec<OfRuns<ToolUse>>> {
    let names = [
        "run_id",
        "name",
        "call_id",
        "created_at",
        "result_bytes",
        "arguments_bytes",
        "arguments_check",
    ];
    let files = view.state.files_of(Table::ToolCalls);
    let unnamed = Text::from("(unnamed)");
    each_group(view, files, Some(&names), |batch, file, group| {
        let runs = column::<Option<Text>>(batch, "run_id")?;
        let names = column::<Option<Text>>(batch, "name")?;
        let call_ids = column::<Option<String>>(batch, "call_id")?;
        let times = column::<Option<Time>>(batch, "created_at")?;
        let result_bytes = column::<Option<i64>>(batch, "result_bytes")?;
        let arguments_bytes = column::<Option<i64>>(batch, "arguments_bytes")?;
        let checks = column::<Option<i64>>(batch, "arguments_check")?;
        let mut tools = Vec::new();
        for (row, run) in runs.into_iter().enumerate() {
            if run.is_some() && is_wanted(&run) {
                let tool = ToolUse {
                    name: names[row].as_ref().unwrap_or(&unnamed).clone(),
                    asked_by: call_ids[row].as_ref().map(Id::of),
                    at: times[row],
                    result_bytes: result_bytes[row],
                    arguments: arguments_bytes[row].zip(checks[row]),
                    place: Place { file, group, row },
                };
                tools.push((run, tool));
            }
        }
        Ok(tools)
    })
}

/// The command, the file or else the arguments of a tool call, if the store still has them.
pub(super) fn subject(view: &View, place: Place) -> Result<Option<String>> {
    let names = ["command", "file_path", "arguments"];
    let source = view.source(&view.state.files_of(Table::ToolCalls)[place.file])?;
    let batch = source.concat(source.take(place.group, Some(&names), &[place.row])?)?;
    for name in names {
        if let Some(Some(text)) = column::<Option<String>>(&batch, name)?.pop() {
            return Ok((text.trim_matches('"') != runlake_formats::text::PRUNED).then_some(text));
        }
    }
    Ok(None)
}
