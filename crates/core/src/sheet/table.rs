//! The columns of a sheet as figures, dates or text.

use chrono::NaiveDateTime;
use runlake_store::{Error, Result};

use super::dates::Date;
use super::figures::{Figure, currency_named};
use super::{Columns, totals};
use crate::wording::{printable, some_of};

/// What stands in a column of figures or dates for no value.
const BLANKS: [&str; 7] = ["", "-", "--", "–", "n/a", "N/A", "#N/A"];

pub struct Table {
    pub columns: Vec<Column>,
    /// The line of each row.
    pub lines: Vec<u64>,
    /// What was left out, a sentence each.
    pub notes: Vec<String>,
    /// The text above its header.
    pub title: String,
}

pub struct Column {
    /// In lower case, with `_` between its words: `Cost (USD)` is `cost_usd`.
    pub name: String,
    /// As they are written.
    pub cells: Vec<String>,
    pub values: Values,
    /// Those that its heading and its figures name.
    pub currencies: Vec<&'static str>,
}

pub enum Values {
    /// Each as a program writes it, such as `-1026.10`.
    Figures(Vec<Option<String>>),
    /// In UTC, if a cell has an offset.
    Dates {
        values: Vec<Option<NaiveDateTime>>,
        has_times: bool,
    },
    /// If most of its cells are figures or dates, `doubt` says why it was not read as those.
    Text { doubt: Option<String> },
}

impl Table {
    pub(super) fn new(mut sheet: Columns, title: String) -> Result<Self> {
        let mark = usual_mark(&sheet);
        let left_out = totals::remove(&mut sheet, mark);
        let mut notes = Vec::new();
        if !left_out.is_empty() {
            let lines = some_of(left_out.iter().map(u64::to_string), left_out.len());
            let noun = if left_out.len() == 1 { "line" } else { "lines" };
            notes.push(format!("totals and remarks are left out: {noun} {lines}"));
        }
        let lines = Vec::from_iter(sheet.rows.iter().map(|(line, _)| *line));
        let mut columns: Vec<Column> = Vec::new();
        for (place, heading) in sheet.names.iter().enumerate() {
            let cells = sheet
                .rows
                .iter_mut()
                .map(|(_, row)| std::mem::take(&mut row[place]));
            let column = Column::new(heading, cells.collect(), &lines, mark);
            if columns.iter().any(|other| other.name == column.name) {
                return Err(Error::invalid(format!(
                    "two columns are called `{}`",
                    printable(&column.name)
                )));
            }
            columns.push(column);
        }
        Ok(Self {
            columns,
            lines,
            notes,
            title,
        })
    }
}

/// The decimal mark of a column that shows none itself, as one of only `1,026` does.
fn usual_mark(sheet: &Columns) -> char {
    let figures = || {
        sheet
            .rows
            .iter()
            .flat_map(|(_, row)| row)
            .filter_map(|cell| Some((cell, Figure::new(cell)?)))
    };
    if let Some(mark) = figures().find_map(|(_, figure)| figure.sure_mark()) {
        return mark;
    }
    // Where the comma is the decimal mark, spreadsheets save with semicolons, and most write dates with dots.
    let is_dotted_date =
        |cell: &String| cell.matches('.').count() == 2 && Date::new(cell).is_some();
    let has_dotted_dates = sheet
        .rows
        .iter()
        .flat_map(|(_, row)| row)
        .any(is_dotted_date);
    let has_comma = (sheet.separator == b';' || has_dotted_dates)
        && figures().any(|(cell, _)| cell.contains(','));
    if has_comma { ',' } else { '.' }
}

impl Column {
    /// `lines` has the line of each cell.
    pub(crate) fn new(heading: &str, cells: Vec<String>, lines: &[u64], usual_mark: char) -> Self {
        let words = Vec::from_iter(
            heading
                .split(|between: char| !between.is_alphanumeric() && between != '_')
                .filter(|word| !word.is_empty()),
        );
        let name = if words.is_empty() {
            heading.into()
        } else {
            words.join("_")
        };
        let symbols = heading.matches(['$', '€', '£', '¥', '₹']);
        let mut currencies =
            Vec::from_iter(name.split('_').chain(symbols).filter_map(currency_named));

        let figures = Vec::from_iter(cells.iter().map(|cell| Figure::new(cell)));
        currencies.extend(
            figures
                .iter()
                .flatten()
                .filter_map(|figure| figure.currency),
        );
        currencies.sort_unstable();
        currencies.dedup();
        let mark = figures
            .iter()
            .flatten()
            .find_map(Figure::sure_mark)
            .unwrap_or(usual_mark);
        let plain = Vec::from_iter(figures.iter().map(|figure| figure.as_ref()?.plain(mark)));
        let values = match misfit(&cells, lines, &plain, "figures") {
            Ok(()) if currencies.len() > 1 => Values::Text {
                doubt: Some(format!("has amounts in {}", currencies.join(" and "))),
            },
            Ok(()) => Values::Figures(plain),
            Err(doubt @ Some(_)) => Values::Text { doubt },
            Err(None) => as_dates(&cells, lines),
        };
        Self {
            name,
            cells,
            values,
            currencies,
        }
    }
}

/// Fails unless each cell that is not blank has a value. If most have, the error names one that has not.
fn misfit<T>(
    cells: &[String],
    lines: &[u64],
    values: &[Option<T>],
    kind: &str,
) -> Result<(), Option<String>> {
    let is_misfit = |row: &usize| values[*row].is_none() && !BLANKS.contains(&&*cells[*row]);
    let misfits = Vec::from_iter((0..cells.len()).filter(is_misfit));
    let fitting = values.iter().flatten().count();
    match misfits.first() {
        None if fitting > 0 => Ok(()),
        Some(&row) if fitting >= misfits.len() => Err(Some(format!(
            "has `{}` in line {}, which is unlike its other {kind}",
            printable(&runlake_formats::text::clip(&cells[row], 40)),
            lines[row]
        ))),
        _ => Err(None),
    }
}

fn as_dates(cells: &[String], lines: &[u64]) -> Values {
    let dates = Vec::from_iter(cells.iter().map(|cell| Date::new(cell)));
    if let Err(doubt) = misfit(cells, lines, &dates, "dates") {
        return Values::Text { doubt };
    }
    let read = |order: fn(&Date) -> Option<NaiveDateTime>| {
        let all_fit = dates.iter().flatten().all(|date| order(date).is_some());
        all_fit.then(|| Vec::from_iter(dates.iter().map(|date| order(date.as_ref()?))))
    };
    let doubt = match (read(|date| date.day_first), read(|date| date.month_first)) {
        (Some(one), Some(other)) if one != other => {
            "has dates whose day and month could be swapped"
        }
        (Some(values), _) | (None, Some(values)) => {
            let has_times = dates.iter().flatten().any(|date| date.has_time);
            return Values::Dates { values, has_times };
        }
        (None, None) => "has dates with the day first and others with the month first",
    };
    Values::Text {
        doubt: Some(format!("{doubt}; write them as 2026-07-01")),
    }
}

#[cfg(test)]
mod tests {
    use super::super::Sheet;
    use super::*;

    /// Each column as its name and its values.
    fn read(text: &str) -> Vec<String> {
        let table = Sheet::parse(text).table(|_| false).unwrap();
        let shown = |column: &Column| match &column.values {
            Values::Figures(values) => Vec::from_iter(values.iter().flatten().cloned()).join(" "),
            Values::Dates { values, .. } => {
                Vec::from_iter(values.iter().flatten().map(|time| time.date().to_string()))
                    .join(" ")
            }
            Values::Text { doubt } => doubt.clone().unwrap_or(column.cells.join(" ")),
        };
        Vec::from_iter(
            table
                .columns
                .iter()
                .map(|column| format!("{}: {}", column.name, shown(column))),
        )
    }

    #[test]
    fn a_sheet_as_finance_saves_it_is_the_clean_one() {
        let clean =
            read("day,model,tokens,cost_usd\n2026-07-01,a,1000,1026.10\n2026-07-13,b,2000,0.50\n");
        let saved = [
            "Day,Model,Tokens,Cost USD\n1 Jul 2026,a,\"1,000\",\"$1,026.10\"\n13 Jul 2026,b,\"2,000\",$0.50\nTotal,,\"3,000\",\"$1,026.60\"\n",
            "sep=;\nDay;Model;Tokens;Cost (USD)\n01.07.2026;a;1.000;1.026,10\n13.07.2026;b;2.000;0,50\n;;3.000;1.026,60\n",
            "Day,Model,Tokens,Cost\u{a0}USD\n7/1/26,a,1000,1026.10\n,a Total,1000,1026.10\n7/13/26,b,2000,0.50\n,b Total,2000,0.50\n,Grand Total,3000,1026.60\nPrinted on Monday\n",
            "day,model,tokens,cost_usd\n01/07/2026,a,1000,1026.10\nday,model,tokens,cost_usd\n13/07/2026,b,2000,0.50\nTOTAL:,,,9999\n",
        ];
        for text in saved {
            assert_eq!(read(text), clean, "{text}");
        }
    }

    #[test]
    fn no_cell_or_row_is_lost_in_silence() {
        assert_eq!(
            read(",budget\nmaps,1\nsearch,2\n"),
            ["column_1: maps search", "budget: 1 2"]
        );
        assert_eq!(read("id,name\n1,a\n2,b\n3,\n")[0], "id: 1 2 3");
        assert_eq!(read("team,cost\nMaps,5\nTotal Rewards,5\n")[1], "cost: 5 5");
        assert_eq!(
            read("day,model,cost\n2026-07-01,a,1\n2026-07-01,b,2\n2026-07-01,,3\n")[2],
            "cost: 1 2"
        );
        for (text, words) in [
            ("team,cost\na,$1,026.10\n", "line 2 has more cells"),
            ("team,cost\n\"a,1\nb,2\n", "line 2 is never closed"),
        ] {
            let error = Sheet::parse(text)
                .table(|_| false)
                .err()
                .unwrap()
                .to_string();
            assert!(error.contains(words), "{error}");
        }
    }

    #[test]
    fn a_customer_called_total_stays_and_doubts_are_named() {
        assert_eq!(
            read("name,cost\nAcme,1\nTotal,5\nBolt,6\n")[1],
            "cost: 1 5 6"
        );
        assert!(read("day,cost\n01/07/2026,1\n02/07/2026,2\n")[0].contains("could be swapped"));
        assert!(read("day,cost\na,1.50\nb,\"2,50\"\n")[1].contains("`2,50` in line 3"));
        assert!(read("day,cost\na,$1\nb,€2\n")[1].contains("EUR and USD"));
    }
}
