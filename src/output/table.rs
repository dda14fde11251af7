//! A stream of batches as an aligned table.

use std::io::Write;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::util::display::{ArrayFormatter, DurationFormat, FormatOptions};
use runlake_core::batches::BatchStream;
use runlake_core::text_table::{Layout, record};
use runlake_core::wording::printable;

use super::failed;
use crate::Result;

/// Columns are sized by the first rows, and later ones stream.
const SIZING_ROWS: usize = 1_000;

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
    let as_records = is_expanded || terminal.is_some_and(|terminal| layout.width() > terminal);
    if !as_records {
        print(layout.line(&names) + &layout.rule())?;
    }
    let shown = |row: &Vec<String>| {
        if as_records {
            record(&names, row, if is_expanded { None } else { terminal })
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
