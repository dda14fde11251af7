//! Aligned text tables.

use std::io::Write;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::util::display::{ArrayFormatter, DurationFormat, FormatOptions};
use runlake_core::wording::printable;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::failed;
use crate::Result;
use crate::query::BatchStream;

/// Columns are sized by the first rows, and later ones stream.
const SIZING_ROWS: usize = 1_000;
/// Nothing is padded to more than this, so that one long text does not bloat every row.
const WIDEST_PADDING: usize = 120;
const NARROWEST_CUT: usize = 8;

pub(crate) struct Layout {
    widths: Vec<usize>,
    numeric: Vec<bool>,
    /// The columns whose text may be cut.
    may_cut: Vec<bool>,
}

/// Whether a column of that name holds ids, which are of no use in part.
fn holds_ids(name: &str) -> bool {
    name.ends_with("_id") || ["id", "key", "run"].contains(&name)
}

impl Layout {
    /// Fits `rows` to `terminal` columns, if given, by cutting the widest text. The first row has the headings.
    /// Numbers and ids are never cut.
    pub(crate) fn new(rows: &[Vec<String>], numeric: Vec<bool>, terminal: Option<usize>) -> Self {
        let widest = |column: usize| {
            rows.iter()
                .map(|row| row[column].width())
                .max()
                .unwrap_or(0)
        };
        let may_cut: Vec<bool> = (0..numeric.len())
            .map(|column| terminal.is_some() && !numeric[column] && !holds_ids(&rows[0][column]))
            .collect();
        let limit = |column: usize| {
            terminal
                .filter(|_| may_cut[column])
                .unwrap_or(WIDEST_PADDING)
        };
        let mut widths: Vec<usize> = (0..numeric.len())
            .map(|column| widest(column).min(limit(column)))
            .collect();
        while terminal.is_some_and(|terminal| span(&widths) > terminal) {
            let texts = widths
                .iter_mut()
                .zip(&may_cut)
                .filter(|(width, may_cut)| **may_cut && **width > NARROWEST_CUT);
            let Some((widest, _)) = texts.max() else {
                break;
            };
            *widest -= 1;
        }
        Self {
            widths,
            numeric,
            may_cut,
        }
    }

    pub(crate) fn line(&self, cells: &[String]) -> String {
        let cells = cells.iter().enumerate().map(|(column, text)| {
            let (width, numeric) = (self.widths[column], self.numeric[column]);
            let text = if self.may_cut[column] {
                cut(text, width)
            } else {
                text.clone()
            };
            let padding = " ".repeat(width.saturating_sub(text.width()));
            if numeric {
                padding + &text
            } else {
                text + &padding
            }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    }

    pub(crate) fn rule(&self) -> String {
        self.line(
            &self
                .widths
                .iter()
                .map(|width| "-".repeat(*width))
                .collect::<Vec<_>>(),
        )
    }
}

/// The width of columns side by side.
fn span(widths: &[usize]) -> usize {
    widths
        .iter()
        .map(|width| width + 2)
        .sum::<usize>()
        .saturating_sub(2)
}

/// A row as a line for each column, as `\x` shows it. With `limit`, all but ids are cut to that many columns.
fn record(names: &[String], row: &[String], limit: Option<usize>) -> String {
    let width = names.iter().map(|name| name.width()).max().unwrap_or(0);
    let line = |(name, text): (&String, &String)| {
        let room = limit
            .filter(|_| !holds_ids(name))
            .map_or(usize::MAX, |limit| {
                limit.saturating_sub(width + 2).max(NARROWEST_CUT)
            });
        let line = format!(
            "{name}{}  {}",
            " ".repeat(width - name.width()),
            cut(text, room)
        );
        line.trim_end().to_owned() + "\n"
    };
    names.iter().zip(row).map(line).collect::<String>() + "\n"
}

/// `text`, or as much of it as fits in `width` columns with an ellipsis.
fn cut(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.into();
    }
    let mut kept = String::new();
    let mut used = 1;
    for character in text.chars() {
        used += character.width().unwrap_or(0);
        if used > width {
            break;
        }
        kept.push(character);
    }
    kept + "…"
}

fn cells(batch: &RecordBatch) -> Result<Vec<Vec<String>>> {
    let options = FormatOptions::default().with_duration_format(DurationFormat::Pretty);
    let mut rows = vec![Vec::with_capacity(batch.num_columns()); batch.num_rows()];
    for column in batch.columns() {
        let formatter = ArrayFormatter::try_new(column, &options)?;
        for (index, row) in rows.iter_mut().enumerate() {
            let bytes = column
                .as_binary_opt::<i32>()
                .filter(|bytes| bytes.is_valid(index));
            let text = bytes.map_or_else(
                || formatter.value(index).try_to_string(),
                |bytes| Ok(String::from_utf8_lossy(bytes.value(index)).into()),
            )?;
            row.push(printable(&text).into());
        }
    }
    Ok(rows)
}

/// A table that cannot be made to fit the `terminal` is shown as records, which are whole if it `is_expanded`.
pub(crate) async fn write(
    mut batches: BatchStream,
    terminal: Option<usize>,
    is_expanded: bool,
    sink: &mut (dyn Write + Send),
) -> Result<usize> {
    let schema = batches.schema();
    let mut rows = vec![
        schema
            .fields()
            .iter()
            .map(|field| printable(field.name()).into())
            .collect(),
    ];
    let mut next = batches.next_batch().await?;
    while let Some(batch) = next.take_if(|_| rows.len() <= SIZING_ROWS) {
        rows.extend(cells(&batch)?);
        next = batches.next_batch().await?;
    }
    // A plan is meant to be read whole, line by line.
    if schema
        .fields()
        .iter()
        .map(|field| field.name())
        .eq(["plan_type", "plan"])
    {
        let plans = rows[1..]
            .iter()
            .map(|row| format!("{}\n{}\n", row[0], row[1].replace("\\n", "\n")));
        return sink
            .write_all(plans.collect::<String>().as_bytes())
            .map(|()| rows.len() - 1)
            .map_err(failed);
    }
    let layout = Layout::new(
        &rows,
        schema
            .fields()
            .iter()
            .map(|field| field.data_type().is_numeric())
            .collect(),
        terminal,
    );
    let mut print = |line: String| sink.write_all(line.as_bytes()).map_err(failed);
    let names = rows.remove(0);
    let as_records =
        is_expanded || terminal.is_some_and(|terminal| span(&layout.widths) > terminal);
    if !as_records {
        print(layout.line(&names) + &layout.rule())?;
    }
    let shown = |row: &Vec<String>| {
        if as_records {
            record(&names, row, terminal.filter(|_| !is_expanded))
        } else {
            layout.line(row)
        }
    };
    let mut count = 0;
    loop {
        rows.iter().try_for_each(|row| print(shown(row)))?;
        count += rows.len();
        let Some(batch) = next else { return Ok(count) };
        rows = cells(&batch)?;
        next = batches.next_batch().await?;
    }
}
