//! Aligned text tables.

use std::io::Write;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::util::display::{ArrayFormatter, DurationFormat, FormatOptions};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::failed;
use crate::Result;
use crate::query::BatchStream;
use runlake_core::text::printable;

/// Columns are sized by the first rows, and later ones stream.
const SIZING_ROWS: usize = 1_000;
/// Nothing is padded to more than this, so that one long text does not bloat every row.
const WIDEST_PADDING: usize = 120;
const NARROWEST_CUT: usize = 8;

pub(crate) struct Layout {
    widths: Vec<usize>,
    numeric: Vec<bool>,
    cut: bool,
}

impl Layout {
    /// Fits `rows` to `terminal` columns, if given, by cutting the widest text. Numbers are never cut.
    pub(crate) fn new(rows: &[Vec<String>], numeric: Vec<bool>, terminal: Option<usize>) -> Self {
        let widest = |column: usize| {
            rows.iter()
                .map(|row| row[column].width())
                .max()
                .unwrap_or(0)
        };
        let mut widths: Vec<usize> = (0..numeric.len())
            .map(|column| widest(column).min(terminal.unwrap_or(WIDEST_PADDING)))
            .collect();
        while terminal.is_some_and(|terminal| {
            widths.iter().map(|width| width + 2).sum::<usize>() > terminal + 2
        }) {
            let texts = widths
                .iter_mut()
                .zip(&numeric)
                .filter(|(width, numeric)| !**numeric && **width > NARROWEST_CUT);
            let Some((widest, _)) = texts.max() else {
                break;
            };
            *widest -= 1;
        }
        Self {
            widths,
            numeric,
            cut: terminal.is_some(),
        }
    }

    pub(crate) fn line(&self, cells: &[String]) -> String {
        let cells =
            cells
                .iter()
                .zip(&self.widths)
                .zip(&self.numeric)
                .map(|((text, &width), &numeric)| {
                    let mut text = text.clone();
                    if self.cut && !numeric && text.width() > width {
                        text = cut(&text, width);
                    }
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

/// As much of `text` as fits in `width` columns with an ellipsis.
fn cut(text: &str, width: usize) -> String {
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

pub(super) async fn write(
    mut batches: BatchStream,
    terminal: Option<usize>,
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
    print(layout.line(&rows.remove(0)) + &layout.rule())?;
    let mut count = 0;
    loop {
        rows.iter().try_for_each(|row| print(layout.line(row)))?;
        count += rows.len();
        let Some(batch) = next else { return Ok(count) };
        rows = cells(&batch)?;
        next = batches.next_batch().await?;
    }
}
