//! The report: one HTML page that holds its data, styles and charting library, and so opens offline.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use serde_json::{Value, json};

use crate::query::Session;
use crate::query::filter;
use crate::usage::{Cell, Sums, usage};
use crate::{DocumentStore, Error, Result, UsageOptions};
use runlake_models::json::Parsed;

/// How many rows a list of runs, tools or label values shows.
const TOP: usize = 10;

impl DocumentStore {
    /// The report as HTML, for the calls, runs and tool calls that `options` selects.
    /// `by` may name the period of the charts, which is otherwise chosen to suit, and the labels to show.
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

/// The groups from the dearest down, each as its names and figures.
fn ranked<'a>(groups: impl IntoIterator<Item = (Vec<Option<&'a str>>, Sums)>) -> Vec<Value> {
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(_, sums)| std::cmp::Reverse((sums.cost, sums.tokens[5])));
    groups
        .iter()
        .map(|(names, sums)| json!({"names": names, "figures": figures(sums)}))
        .collect()
}

fn named(groups: &BTreeMap<Vec<Cell>, Sums>) -> impl Iterator<Item = (Vec<Option<&str>>, Sums)> {
    groups
        .iter()
        .map(|(cells, sums)| (cells.iter().map(Cell::text).collect(), *sums))
}

async fn data(session: &Session, options: &UsageOptions) -> Result<Value> {
    let by = |names: &[&str]| {
        usage(
            &session.view,
            &UsageOptions {
                by: names.iter().map(|name| name.to_string()).collect(),
                ..options.clone()
            },
        )
    };
    usage(&session.view, options)?;
    let daily = by(&["day"])?;
    let days: Vec<chrono::NaiveDate> = daily
        .groups
        .keys()
        .filter_map(|cells| cells[0].text()?.parse().ok())
        .collect();
    let span = days
        .first()
        .zip(days.last())
        .map_or(0, |(first, last)| (*last - *first).num_days());
    let periods = [
        ("hour", 2),
        ("day", 100),
        ("week", 550),
        ("month", i64::MAX),
    ];
    let asked = periods
        .iter()
        .find(|(period, _)| options.by.iter().any(|name| name == period));
    let period = asked
        .or_else(|| periods.iter().find(|(_, longest)| span <= *longest))
        .map_or("month", |period| period.0);

    let label_sets = by(&["labels"])?;
    let mut labels = BTreeMap::<String, BTreeMap<Vec<Cell>, Sums>>::new();
    for (cells, sums) in &label_sets.groups {
        for (name, value) in Parsed::new(cells[0].text().unwrap_or_default())
            .root()
            .entries()
        {
            let value = vec![Cell::Known(0, value.text().unwrap_or_default().into())];
            labels
                .entry(name.str().unwrap_or_default().into())
                .or_default()
                .entry(value)
                .or_default()
                .add(sums);
        }
    }
    let chosen = |name: &String| {
        options
            .by
            .iter()
            .any(|chosen| chosen.trim_start_matches("label:") == name)
    };
    if labels.keys().any(chosen) {
        labels.retain(|name, _| chosen(name));
    }
    let labels = labels.iter().map(|(name, values)| json!({"name": name, "count": values.len(), "values": &ranked(named(values))[..values.len().min(TOP)]}));
    let labels: Vec<Value> = labels.collect();

    let by_run = by(&["run", "format"])?;
    let mut runs = ranked(named(&by_run.groups).filter(|(names, _)| names[0].is_some()));
    runs.truncate(TOP);
    for run in &mut runs {
        let names = (0..2)
            .map(|index| run["names"][index].as_str().into())
            .collect();
        run["about"] = rows(
            session
                .run(
                    "SELECT title, status FROM runs WHERE run_id = $1 AND format = $2",
                    names,
                )
                .await?
                .portable()
                .into_batch()
                .await?,
        )?
        .get(0)
        .cloned()
        .into();
    }

    let count = async |query: String, time_column| {
        let (condition, parameters) = filter(options.key.as_deref(), options.range, time_column);
        rows(
            session
                .run(&query.replace("{filter}", &condition), parameters)
                .await?
                .portable()
                .into_batch()
                .await?,
        )
    };
    let failed = "count(*) FILTER (WHERE status IN ('failed', 'error', 'timed_out'))";
    let run_failures = format!(
        "SELECT format AS name, count(*) AS total, {failed} AS failed FROM runs WHERE {{filter}} AND status IS NOT NULL GROUP BY 1 ORDER BY 3 DESC, 2 DESC, 1"
    );
    let tool_failures = format!(
        "SELECT name, count(*) AS total, count(*) FILTER (WHERE is_error) AS failed FROM tool_calls WHERE {{filter}} AND is_error IS NOT NULL GROUP BY 1 ORDER BY 3 DESC, 2 DESC, 1 LIMIT {TOP}"
    );
    let series: Vec<Value> = named(&by(&[period, "model"])?.groups)
        .map(|(names, sums)| json!({"names": names, "figures": figures(&sums)}))
        .collect();
    Ok(json!({
        "total": figures(&daily.total()),
        "notes": daily.notes(),
        "days": [days.first(), days.last()],
        "zone": options.time_zone.as_deref().unwrap_or("UTC"),
        "key": options.key,
        "period": period,
        "series": series,
        "models": ranked(named(&by(&["model"])?.groups)),
        "labels": labels,
        "runs": runs,
        "runFailures": count(run_failures, "started_at").await?,
        "toolFailures": count(tool_failures, "created_at").await?,
    }))
}

/// The rows as a list of objects.
fn rows(batch: RecordBatch) -> Result<Value> {
    let mut writer = arrow::json::ArrayWriter::new(Vec::new());
    writer.write(&batch)?;
    writer.finish()?;
    serde_json::from_slice(&writer.into_inner()).map_err(Error::internal)
}
