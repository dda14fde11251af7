//! `runlake prices`.

use std::collections::BTreeSet;
use std::time::Duration;

use runlake_core::wording::printable;
use runlake_formats::text::{counted, grouped};

use super::args::Prices;
use super::commands::Context;
use super::console::note;
use super::summaries::aligned;
use crate::{DocumentStore, FromPathsOptions, ModelPrices, PriceData, RateLine, Result};

impl Context {
    pub(super) async fn prices(&mut self, command: Prices) -> Result<()> {
        match command {
            Prices::Update {
                source,
                date,
                timeout,
            } => {
                let source = source.as_deref().unwrap_or(PriceData::PUBLISHED_URL);
                let mut data = if source.starts_with("http://") || source.starts_with("https://") {
                    PriceData::fetch(source, Duration::from_secs(timeout)).await?
                } else {
                    PriceData::read(source)?
                };
                if let Some(day) = date {
                    data = data.with_date(day);
                }
                let summary = DocumentStore::open(&self.location)?.update_prices(&data)?;
                let text = format!(
                    "price data of {}: {} priced, {} still unpriced. The others keep their price; see `runlake rebuild --dry-run`",
                    summary.date,
                    counted(summary.priced_calls, "call"),
                    grouped(summary.unpriced_calls)
                );
                self.console.summary(&summary, text).await?;
                if let Some(built_in) = summary.newer_built_in {
                    note(format_args!(
                        "note: nothing shows this data to be as new as the built-in data of {built_in}, so it serves only the models that those lack; if it is newer, give its date with --date"
                    ));
                }
                Ok(())
            }
            Prices::Show { model, provider } => {
                // There need be no store, as with `--from`.
                let options = FromPathsOptions::default().with_settings_of(&self.location);
                let prices = DocumentStore::from_paths(&[] as &[&str], &options)?
                    .0
                    .prices(&model, provider.as_deref())?;
                self.console.summary(&prices, table(&prices)).await
            }
        }
    }
}

fn table(ModelPrices { source, rates, .. }: &ModelPrices) -> String {
    let units: BTreeSet<&str> = rates
        .iter()
        .flat_map(|line| line.usd.keys())
        .map(String::as_str)
        .collect();
    let mut units = Vec::from_iter(units);
    units.sort_by_key(|unit| (*unit != "input_mtok", *unit != "output_mtok"));
    let row = |line: &RateLine| {
        let number =
            |number: Option<f64>| number.map(|number| number.to_string()).unwrap_or_default();
        let days = [&line.from, &line.until].map(|day| day.clone().unwrap_or_default());
        let mut row = vec![printable(&line.applies_to).into(), line.source.into()];
        row.extend(days);
        row.push(number(line.factor));
        row.extend(
            units
                .iter()
                .map(|unit| number(line.usd.get(*unit).copied())),
        );
        row
    };
    let names: Vec<_> = units
        .iter()
        .map(|unit| printable(unit.trim_end_matches("_mtok")))
        .collect();
    let headings: Vec<&str> = ["for", "source", "from", "until", "times"]
        .into_iter()
        .chain(names.iter().map(|name| &**name))
        .collect();
    format!(
        "{}\nDollars for a million tokens, or for a thousand where a name ends in kcount.\n\n{}",
        printable(source.as_deref().unwrap_or("not listed")),
        aligned(&headings, rates.iter().map(row))
    )
}
