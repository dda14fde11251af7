//! What the dollars of some calls bought, in causes that add up to their cost.
//!
//! 1. [`load`] reads the counts of the calls and the sizes of the tools' results, run by run. It needs no text.
//! 2. [`walk`] follows each run's [`context`] as it grows, and gives each call's dollars to what its input held.
//! 3. [`tally`] adds up the runs, [`advice`] picks the largest [`savings`], and [`present`] puts it all into words.

mod advice;
mod cause;
mod context;
mod load;
mod present;
mod savings;
mod tally;
mod walk;

use foldhash::HashSet;
use rayon::prelude::*;
use runlake_store::{Result, View};

pub use self::cause::{Cause, Shares};
pub use self::load::{LoadedRun, ModelCall, load_runs};
pub use self::present::Explanation;
use self::tally::Tally;
use crate::time::TimeRange;

/// Which calls to explain. With none of these, all are.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ExplainOptions {
    /// Only this run and its sub-agents. Any unique start of its id will do.
    pub run: Option<String>,
    /// Only calls in this range.
    pub range: TimeRange,
    /// Only calls of this key.
    pub key: Option<String>,
    /// The IANA time zone in which times are shown; UTC if none.
    pub time_zone: Option<String>,
}

impl ExplainOptions {
    crate::builders! {
        with_run: run = Some(impl Into<String>),
        with_range: range = impl Into<TimeRange>,
        with_key: key = Some(impl Into<String>),
        with_time_zone: time_zone = Some(impl Into<String>),
    }
}

/// The calls for which an SQL condition holds.
pub struct Matching<'a> {
    pub condition: &'a str,
    pub call_ids: HashSet<String>,
}

pub fn explain(
    view: &View,
    options: &ExplainOptions,
    matching: Option<&Matching>,
) -> Result<Explanation> {
    let zone = crate::time_zone::time_zone(options.time_zone.as_deref())?;
    let runs = load_runs(view, options, matching)?;
    // In pieces of a fixed size, so that the sums are rounded alike on any number of cores.
    let pieces: Vec<Tally> = runs.par_chunks(64).map(Tally::new).collect();
    let mut tally = Tally::default();
    for piece in pieces {
        tally.merge(piece);
    }
    let mut scope = Vec::from_iter(options.run.as_ref().map(|run| format!("of the run {run}")));
    if options.run.is_none() || options.range != TimeRange::default() || options.key.is_some() {
        scope.extend(super::usage::scope(
            options.range,
            options.key.as_deref(),
            zone,
        ));
    }
    scope.extend(matching.map(|matching| format!("where {}", matching.condition)));
    Explanation::new(tally, &scope.join(", "), zone, view)
}
