//! The report: one HTML page that holds its data, styles and charting library, and so opens offline.
//!
//! [`rankings`] has the costs of the whole range, [`periods`] those of each period with their runs and causes, and
//! [`runs`] the names of the runs that either shows. The scripts draw them.

mod periods;
mod rankings;
mod runs;

use arrow::array::RecordBatch;
use indexmap::IndexSet;
use runlake_core::ops::explain::load_runs;
use runlake_core::ops::usage::{Coverage, Dimension, Line, UsageTable, usage};
use runlake_core::time_zone::time_zone;
use runlake_sql::query::{Session, filter};
use serde_json::{Value, json};

use self::periods::Periods;
use self::rankings::{Ranking, figures, named, usd};
use self::runs::ShownRuns;
use crate::{DocumentStore, Error, ExplainOptions, Result, UsageOptions};

/// All that the page is made of.
pub(crate) const TABLES: &[&str] = &["usage", "failed_calls", "runs", "tool_calls"];

/// Each with the most days from the first call to the last that it suits.
const PERIODS: [(&str, i64); 4] = [
    ("hour", 2),
    ("day", 100),
    ("week", 550),
    ("month", i64::MAX),
];
/// How many rows the change of the whole range has. One more has the sum of the rest.
const CHANGES: usize = 10;

/// What [`DocumentStore::report`] shows. A `&UsageOptions` converts to it.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ReportOptions {
    /// Which calls, runs and tool calls. `by` may name the period of the charts, which is otherwise chosen to suit, a
    /// column to divide them by in place of `model`, and the labels to show.
    pub usage: UsageOptions,
    /// Show the titles of runs, which are the start of their prompts.
    pub titles: bool,
    /// What the commands on the page need in order to read the same records, such as `--from` and a path.
    pub source_arguments: Vec<String>,
}

impl ReportOptions {
    runlake_core::builders! {
        with_usage: usage = UsageOptions,
        with_titles: titles = bool,
        with_source_arguments: source_arguments = [impl Into<String>],
    }
}

impl From<&UsageOptions> for ReportOptions {
    fn from(usage: &UsageOptions) -> Self {
        Self::default().with_usage(usage.clone())
    }
}

impl DocumentStore {
    /// The report as HTML.
    pub async fn report(&self, options: impl Into<ReportOptions>) -> Result<String> {
        let options = options.into();
        let data = data(&self.session().await?, &options).await?;
        // With `<` escaped, no text in the data can end its script element.
        let data = data.to_string().replace('<', "\\u003c");
        Ok(format!(
            include_str!("page.html"),
            style = include_str!("page.css"),
            library = include_str!("vendor/chart.umd.min.js"),
            script = concat!(
                include_str!("elements.js"),
                include_str!("changes.js"),
                include_str!("page.js")
            ),
            data = data
        ))
    }
}

struct Source<'a> {
    session: &'a Session,
    options: &'a UsageOptions,
}

impl Source<'_> {
    fn by(&self, names: &[&str]) -> Result<UsageTable> {
        let options = self.options.clone().with_by(names.iter().copied());
        usage(&self.session.view, &options.with_compare(false))
    }

    /// The rows of a query in which `{filter}` stands for the key and the range.
    async fn filtered(&self, query: &str, time_column: &str) -> Result<Value> {
        let (condition, parameters) =
            filter(self.options.key.as_deref(), self.options.range, time_column);
        let batches = self
            .session
            .run(&query.replace("{filter}", &condition), parameters)
            .await?;
        rows(batches.portable().into_batch().await?)
    }

    /// The change from the period before, if the range has a start.
    fn change(&self, dimension: &str) -> Result<Value> {
        if self.options.range.since.is_none() {
            return Ok(Value::Null);
        }
        let table = usage(
            &self.session.view,
            &self.options.clone().with_by([dimension]).with_compare(true),
        )?;
        let lines = table.lines();
        let shown = |line: &Line| json!({"name": line.cells[0].text(), "before": usd(line.before.cost), "change": usd(line.change()), "causes": line.causes.map(usd), "partial": line.partial});
        let (top, others) = lines.split_at(CHANGES.min(lines.len()));
        Ok(json!({
            "scope": table.scope.last(), "rows": Vec::from_iter(top.iter().map(shown)), "omitted": others.len(),
            "others": shown(&table.total_line(others)), "total": shown(&table.total_line(&lines)),
        }))
    }
}

const CALL_OUTCOMES: &str = "SELECT coalesce(labels->>'service', labels->>'project') AS service, model, count(*) AS total, \
    count(failure) AS failed, count(*) FILTER (WHERE failure = 429) AS limited FROM ( \
    SELECT labels, model, NULL::bigint AS failure, key, created_at FROM usage UNION ALL \
    SELECT labels, model, coalesce(status, 0), key, created_at FROM failed_calls) AS requests \
    WHERE {filter} GROUP BY 1, 2 ORDER BY 1, 2";
const RUN_OUTCOMES: &str = "SELECT coalesce(labels->>'service', format) AS name, count(*) AS total, count(outcome) AS known, \
    count(*) FILTER (WHERE outcome = 'failed') AS failed FROM runs WHERE {filter} GROUP BY 1 ORDER BY 1";
const TOOL_OUTCOMES: &str = "SELECT name, count(*) AS total, count(is_error) AS known, \
    count(*) FILTER (WHERE is_error) AS failed FROM tool_calls WHERE {filter} GROUP BY 1 ORDER BY 1";
const LATENCY: &str = "SELECT model AS name, count(*) AS timed, percentile_disc(0.5) WITHIN GROUP (ORDER BY duration_ms) AS median, \
    percentile_disc(0.95) WITHIN GROUP (ORDER BY duration_ms) AS p95 \
    FROM usage WHERE {filter} AND duration_ms IS NOT NULL GROUP BY 1 ORDER BY 2 DESC, 1";

async fn data(session: &Session, report: &ReportOptions) -> Result<Value> {
    let (view, options) = (&session.view, &report.usage);
    let source = Source { session, options };
    // Refuses a name that no call has.
    source.by(&Vec::from_iter(options.by.iter().map(String::as_str)))?;
    let daily = source.by(&["day"])?;
    let days: Vec<chrono::NaiveDate> = daily
        .groups
        .keys()
        .filter_map(|cells| cells[0].text()?.parse().ok())
        .collect();
    let span = days
        .first()
        .zip(days.last())
        .map_or(0, |(first, last)| (*last - *first).num_days());
    let suited = PERIODS
        .iter()
        .filter(|(_, longest)| span <= *longest)
        .map(|(period, _)| *period);
    let asked = PERIODS
        .iter()
        .find(|(period, _)| options.by.iter().any(|name| name == period));
    let period = asked
        .map(|(period, _)| *period)
        .or(suited.clone().next())
        .unwrap_or("month");

    let is_column = |name: &&str| matches!(Dimension::named(name), Dimension::Column(_));
    let columns: IndexSet<&str> = options
        .by
        .iter()
        .map(String::as_str)
        .filter(is_column)
        .chain(["model"])
        .collect();
    let mut of_columns = Vec::new();
    for name in &columns {
        of_columns.push(Ranking::new(name, source.by(&[name])?.groups));
    }
    let of_labels = Ranking::of_labels(&source.by(&["labels"])?, &options.by);
    let models = source.by(&["model"])?.groups;
    let unpriced = Vec::from_iter(
        models
            .iter()
            .filter(|(_, sums)| sums.unpriced > 0)
            .map(|(cells, sums)| named(cells, sums)),
    );
    let of_models = Ranking::new("model", models);
    let of_runs = Ranking::new("run", source.by(&["run"])?.groups);

    let coverage = Coverage {
        range: options.range,
        calls: daily.times,
        zone: time_zone(options.time_zone.as_deref())?,
    };
    let mut chosen = ExplainOptions::default().with_range(options.range);
    chosen.key = options.key.clone();
    if let Some([_, (start_before, _)]) = coverage.range_and_before() {
        chosen.range.since = Some(start_before.utc());
    }
    let loaded = load_runs(view, &chosen, None)?;
    let mut shown_runs = ShownRuns::new(&loaded);
    of_runs.names().for_each(|id| shown_runs.add(id));
    let periods = Periods::new(&loaded, suited.collect(), &of_models, &of_labels, coverage)
        .into_json(&mut shown_runs);

    let series = source.by(&[period, columns[0]])?.groups;
    Ok(json!({
        "total": figures(&daily.total()),
        "notes": daily.plain_notes(),
        "days": [days.first(), days.last()],
        "scope": daily.scope.join(", "),
        "zone": coverage.zone.name(),
        "sourceArguments": report.source_arguments,
        "period": period,
        "series": Vec::from_iter(series.iter().map(|(cells, sums)| named(cells, sums))),
        "months": Vec::from_iter(source.by(&["month"])?.groups.iter().map(|(cells, sums)| named(cells, sums))),
        "columns": Vec::from_iter(of_columns.iter().map(Ranking::to_json)),
        "labels": Vec::from_iter(of_labels.iter().map(Ranking::to_json)),
        "dearestRuns": of_runs.to_json(),
        "periods": periods,
        "runs": shown_runs.into_json(view, report.titles)?,
        "change": source.change(columns[0])?,
        "callOutcomes": source.filtered(CALL_OUTCOMES, "created_at").await?,
        "runOutcomes": source.filtered(RUN_OUTCOMES, "started_at").await?,
        "toolOutcomes": source.filtered(TOOL_OUTCOMES, "created_at").await?,
        "latency": source.filtered(LATENCY, "created_at").await?,
        "unpriced": unpriced,
    }))
}

/// The rows as a list of objects.
fn rows(batch: RecordBatch) -> Result<Value> {
    let mut writer = arrow::json::ArrayWriter::new(Vec::new());
    writer.write(&batch)?;
    writer.finish()?;
    serde_json::from_slice(&writer.into_inner()).map_err(Error::internal)
}
