//! The report: one HTML page that holds its data, styles and charting library, and so opens offline.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use datafusion::common::ScalarValue;
use indexmap::IndexSet;
use runlake_core::ops::usage::{Cell, Dimension, Line, Sums, UsageTable, usage};
use runlake_sql::query::{Session, filter};
use serde_json::{Value, json};

use crate::{DocumentStore, Error, Result, UsageOptions};

/// How many rows a list of runs or label values shows, and one of models or tools. One more has the sum of the rest.
const TOP: usize = 10;
const LONG_TOP: usize = 30;
const PERIODS: [(&str, i64); 4] = [
    ("hour", 2),
    ("day", 100),
    ("week", 550),
    ("month", i64::MAX),
];

impl DocumentStore {
    /// The report as HTML, for the calls, runs and tool calls that `options` selects.
    /// `by` may name the period of the charts, which is otherwise chosen to suit, a column to divide them by in
    /// place of `model`, and the labels to show.
    pub async fn report(&self, options: &UsageOptions) -> Result<String> {
        let data = data(&self.session().await?, options).await?;
        // With `<` escaped, no text in the data can end its script element.
        let data = data.to_string().replace('<', "\\u003c");
        Ok(format!(
            include_str!("page.html"),
            style = include_str!("page.css"),
            library = include_str!("vendor/chart.umd.min.js"),
            script = include_str!("page.js"),
            data = data
        ))
    }
}

fn figures(sums: &Sums) -> Value {
    let [input, output, cache_read, _, _, tokens] = sums.tokens;
    let cost = sums.known_cost().map(|nanos| nanos as f64 / 1e9);
    json!({"calls": sums.calls, "input": input, "output": output, "cacheRead": cache_read, "tokens": tokens, "cost": cost, "unpriced": sums.unpriced})
}

fn named(cells: &[Cell], sums: &Sums) -> Value {
    json!({"names": Vec::from_iter(cells.iter().map(Cell::text)), "figures": figures(sums)})
}

/// The `top` dearest of the groups whose first value is known, the sum of the others, and that of the unknown.
fn ranking(groups: &BTreeMap<Vec<Cell>, Sums>, top: usize) -> Value {
    let (mut known, unknown): (Vec<_>, Vec<_>) = groups
        .iter()
        .partition(|(cells, _)| cells[0].text().is_some());
    known.sort_by_key(|(_, sums)| Reverse((sums.cost, sums.tokens[5])));
    let others = known.split_off(top.min(known.len()));
    let sum = |groups: &[(&Vec<Cell>, &Sums)]| {
        let mut total = Sums::default();
        groups.iter().for_each(|(_, sums)| total.add(sums));
        figures(&total)
    };
    json!({"rows": Vec::from_iter(known.iter().map(|(cells, sums)| named(cells, sums))), "omitted": others.len(), "others": sum(&others), "unknown": sum(&unknown)})
}

/// All that the page is made of.
pub(crate) const TABLES: &[&str] = &["usage", "runs", "tool_calls"];

struct Source<'a> {
    session: &'a Session,
    options: &'a UsageOptions,
}

impl Source<'_> {
    fn by(&self, names: &[&str]) -> Result<UsageTable> {
        usage(
            &self.session.view,
            &self
                .options
                .clone()
                .with_by(names.iter().copied())
                .with_compare(false),
        )
    }

    async fn query(&self, query: &str, parameters: Vec<ScalarValue>) -> Result<Value> {
        rows(
            self.session
                .run(query, parameters)
                .await?
                .portable()
                .into_batch()
                .await?,
        )
    }

    /// The rows of a query in which `{filter}` stands for the key and the range.
    async fn filtered(&self, query: &str, time_column: &str) -> Result<Value> {
        let (condition, parameters) =
            filter(self.options.key.as_deref(), self.options.range, time_column);
        self.query(&query.replace("{filter}", &condition), parameters)
            .await
    }

    /// A ranking for each label that was asked for, or else for all.
    fn labels(&self) -> Result<Vec<Value>> {
        let sets = self.by(&["labels"])?;
        let mut labels = BTreeMap::<String, BTreeMap<Vec<Cell>, Sums>>::new();
        let parsed = |cells: &[Cell]| {
            serde_json::from_str::<BTreeMap<String, String>>(cells[0].text().unwrap_or_default())
                .unwrap_or_default()
        };
        labels.extend(
            sets.groups
                .keys()
                .flat_map(|cells| parsed(cells).into_keys())
                .map(|name| (name, BTreeMap::new())),
        );
        let is_chosen = |name: &String| {
            self.options
                .by
                .iter()
                .any(|chosen| chosen.trim_start_matches("label:") == name)
        };
        if labels.keys().any(is_chosen) {
            labels.retain(|name, _| is_chosen(name));
        }
        for (cells, sums) in &sets.groups {
            let set = parsed(cells);
            for (name, values) in &mut labels {
                values
                    .entry(vec![Cell::new(set.get(name).map(String::as_str))])
                    .or_default()
                    .add(sums);
            }
        }
        Ok(labels
            .iter()
            .map(|(name, values)| json!({"name": name, "ranking": ranking(values, TOP)}))
            .collect())
    }

    async fn runs(&self) -> Result<Value> {
        let mut runs = ranking(&self.by(&["run", "format"])?.groups, TOP);
        for run in runs["rows"].as_array_mut().into_iter().flatten() {
            let names = (0..2)
                .map(|place| run["names"][place].as_str().into())
                .collect();
            let about = self
                .query(
                    "SELECT title, status, started_at FROM runs WHERE run_id = $1 AND format = $2",
                    names,
                )
                .await?;
            run["about"] = about[0].clone();
        }
        Ok(runs)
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
        let usd = |nanos: i128| nanos as f64 / 1e9;
        let shown = |line: &Line| json!({"name": line.cells[0].text(), "before": usd(line.before.cost), "change": usd(line.change()), "causes": line.causes.map(usd)});
        let (top, others) = lines.split_at(TOP.min(lines.len()));
        Ok(json!({
            "scope": table.scope.last(), "rows": Vec::from_iter(top.iter().map(shown)), "omitted": others.len(),
            "others": shown(&table.total_line(others)), "total": shown(&table.total_line(&lines)),
        }))
    }
}

const RUN_OUTCOMES: &str = "SELECT format AS name, count(*) AS total, count(status) AS known, \
    count(*) FILTER (WHERE status IN ('failed', 'error', 'timed_out')) AS failed FROM runs WHERE {filter} GROUP BY 1 ORDER BY 1";
const TOOL_OUTCOMES: &str = "SELECT name, count(*) AS total, count(is_error) AS known, \
    count(*) FILTER (WHERE is_error) AS failed FROM tool_calls WHERE {filter} GROUP BY 1 ORDER BY 1";
const LATENCY: &str = "SELECT model AS name, count(*) AS timed, percentile_disc(0.5) WITHIN GROUP (ORDER BY duration_ms) AS median, \
    percentile_disc(0.95) WITHIN GROUP (ORDER BY duration_ms) AS p95 \
    FROM usage WHERE {filter} AND duration_ms IS NOT NULL GROUP BY 1 ORDER BY 2 DESC, 1";

async fn data(session: &Session, options: &UsageOptions) -> Result<Value> {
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
    let asked = PERIODS
        .iter()
        .find(|(period, _)| options.by.iter().any(|name| name == period));
    let period = asked
        .or_else(|| PERIODS.iter().find(|(_, longest)| span <= *longest))
        .map_or("month", |period| period.0);

    let is_column = |name: &&str| matches!(Dimension::named(name), Dimension::Column(_));
    let columns: IndexSet<&str> = options
        .by
        .iter()
        .map(String::as_str)
        .filter(is_column)
        .chain(["model"])
        .collect();
    let mut rankings = Vec::new();
    for name in &columns {
        rankings
            .push(json!({"name": name, "ranking": ranking(&source.by(&[name])?.groups, LONG_TOP)}));
    }
    rankings.extend(source.labels()?);
    let series = source.by(&[period, columns[0]])?.groups;
    let models = source.by(&["model"])?.groups;
    Ok(json!({
        "total": figures(&daily.total()),
        "notes": daily.notes(),
        "days": [days.first(), days.last()],
        "scope": daily.scope.join(", "),
        "zone": options.time_zone.as_deref().unwrap_or("UTC"),
        "period": period,
        "series": Vec::from_iter(series.iter().map(|(cells, sums)| named(cells, sums))),
        "rankings": rankings,
        "change": source.change(columns[0])?,
        "runs": source.runs().await?,
        "runOutcomes": source.filtered(RUN_OUTCOMES, "started_at").await?,
        "toolOutcomes": source.filtered(TOOL_OUTCOMES, "created_at").await?,
        "latency": source.filtered(LATENCY, "created_at").await?,
        "unpriced": Vec::from_iter(models.iter().filter(|(_, sums)| sums.unpriced > 0).map(|(cells, sums)| named(cells, sums))),
    }))
}

/// The rows as a list of objects.
fn rows(batch: RecordBatch) -> Result<Value> {
    let mut writer = arrow::json::ArrayWriter::new(Vec::new());
    writer.write(&batch)?;
    writer.finish()?;
    serde_json::from_slice(&writer.into_inner()).map_err(Error::internal)
}
