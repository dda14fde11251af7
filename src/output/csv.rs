//! CSV in which no text can become a spreadsheet formula.

use std::fmt::Write as _;
use std::io::Write;

use arrow::util::display::{ArrayFormatter, FormatOptions};
use runlake_core::batches::BatchStream;

use super::failed;
use crate::Result;

pub(super) async fn write(batches: BatchStream, sink: &mut (dyn Write + Send)) -> Result<usize> {
    let mut batches = batches.printable();
    let mut rows = 0;
    let mut line = String::new();
    let mut cell = String::new();
    batches
        .schema()
        .fields()
        .iter()
        .for_each(|field| push_cell(&mut line, field.name()));
    end_line(&mut line, sink)?;
    while let Some(batch) = batches.next_batch().await? {
        let options = FormatOptions::default();
        let columns = batch
            .columns()
            .iter()
            .map(|column| ArrayFormatter::try_new(column, &options))
            .collect::<Result<Vec<_>, _>>()?;
        for row in 0..batch.num_rows() {
            for column in &columns {
                cell.clear();
                column.value(row).write(&mut cell)?;
                push_cell(&mut line, &cell);
            }
            end_line(&mut line, sink)?;
        }
        rows += batch.num_rows();
    }
    Ok(rows)
}

/// Appends `text` and a comma.
fn push_cell(line: &mut String, text: &str) {
    let is_number = || text.parse::<f64>().is_ok_and(f64::is_finite);
    let is_formula = text.starts_with(['\t', '\r'])
        || (text.trim_start().starts_with(['=', '+', '-', '@']) && !is_number());
    let guard = if is_formula { "'" } else { "" };
    // Some spreadsheets split at semicolons or tabs, so those are quoted too.
    if text.contains([',', ';', '\t', '"', '\n', '\r']) {
        write!(line, "\"{guard}{}\",", text.replace('"', "\"\"")).ok();
    } else {
        line.extend([guard, text, ","]);
    }
}

fn end_line(line: &mut String, sink: &mut dyn Write) -> Result<()> {
    line.pop();
    // Readers skip a blank line, and with it a row whose only cell is empty.
    writeln!(
        sink,
        "{}",
        if line.is_empty() {
            "\"\""
        } else {
            line.as_str()
        }
    )
    .map_err(failed)?;
    line.clear();
    Ok(())
}
