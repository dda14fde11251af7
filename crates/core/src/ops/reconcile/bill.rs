//! A file of a bill, as its lines.

use std::path::Path;

use chrono::NaiveDate;
use runlake_store::{Error, Result};

use super::columns::{Columns, DAYS, days};
use super::json;
use super::line::Line;
use crate::sheet::{Sheet, Table, is_total_word, read_text};
use crate::wording::some_of;

/// A file, or one page in it.
pub(super) struct Bill {
    pub(super) file: String,
    /// The price data's name for whoever wrote it, if its columns show that.
    pub(super) provider: Option<&'static str>,
    /// The first and the last that it has, if only to say that nothing was billed.
    pub(super) days: (NaiveDate, NaiveDate),
    pub(super) lines: Vec<Line>,
    /// It has counts of tokens, and no money.
    pub(super) is_usage_report: bool,
    pub(super) is_json: bool,
    pub(super) has_more: bool,
    pub(super) notes: Vec<String>,
}

impl Bill {
    pub(super) fn read(path: &Path) -> Result<Vec<Self>> {
        let text = read_text(path)?;
        let file = path.display().to_string();
        let bills = || {
            if !text.trim_start().starts_with(['{', '[']) {
                let table = Sheet::parse(&text).table(|name| DAYS.contains(&name))?;
                return Ok(vec![Self::new(&file, &table, None)?]);
            }
            let pages = json::pages(&text)?;
            pages
                .iter()
                .map(|page| Self::new(&file, &page.table, Some(page.has_more)))
                .collect()
        };
        bills().map_err(|error: Error| Error::invalid(format!("{file}: {error}")))
    }

    /// Only a page of JSON says whether its report `has_more`.
    fn new(file: &str, table: &Table, has_more: Option<bool>) -> Result<Self> {
        if table.lines.is_empty() {
            return Err(Error::invalid("it has no rows"));
        }
        let mut notes = table.notes.clone();
        let columns = Columns::new(table, &mut notes)?;
        let days = days(table)?;
        let known = days.iter().flatten().copied();
        let (first, last) = known
            .clone()
            .min()
            .zip(known.max())
            .ok_or_else(|| Error::invalid("no row of it has a day"))?;
        let mut lines = Vec::new();
        let names_models = columns.names_models(days.len());
        let (mut without_amount, mut totals) = (Vec::new(), Vec::new());
        for (row, (day, number)) in days.iter().zip(&table.lines).enumerate() {
            let line = columns.line(row, day.unwrap_or(last));
            if line.model.as_deref().is_some_and(is_total_word) && names_models {
                totals.push(number.to_string());
            } else if line.amount.is_none() && line.tokens.is_none() {
                let is_named = line.model.is_some() || line.charge.is_some();
                without_amount
                    .extend((is_named && columns.amount.is_some()).then(|| number.to_string()));
            } else if line.amount != Some(0) || line.model.is_some() {
                match (day, &line.charge) {
                    (None, None) => {
                        return Err(Error::invalid(format!(
                            "line {number} has an amount and no day"
                        )));
                    }
                    (None, Some(_)) => notes.push(format!(
                        "the charge in line {number} has no day, and is put on the last"
                    )),
                    (Some(_), _) => {}
                }
                lines.push(line);
            }
        }
        for (numbers, what) in [
            (without_amount, "no amount that can be read"),
            (totals, "a total"),
        ] {
            if !numbers.is_empty() {
                notes.push(format!(
                    "lines with {what} are left out: {}",
                    some_of(&numbers, numbers.len())
                ));
            }
        }
        Ok(Self {
            file: file.into(),
            provider: columns.provider,
            days: (first, last),
            is_usage_report: columns.amount.is_none() && !lines.is_empty(),
            lines,
            is_json: has_more.is_some(),
            has_more: has_more == Some(true),
            notes,
        })
    }
}
