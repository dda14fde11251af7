//! Writing a stream of batches as text or as a file.

mod csv;
pub(crate) mod table;

use std::io::Write;
use std::path::Path;

use arrow::json::writer::{JsonArray, JsonFormat, LineDelimited};
use runlake_core::batches::workbook::write_workbook;
use runlake_core::batches::{BatchStream, write_parquet};
use runlake_store::storage;

use crate::{Error, Result};

#[derive(Debug, Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub(crate) enum TextFormat {
    #[default]
    Table,
    Csv,
    Json,
    Jsonl,
}

fn failed(error: std::io::Error) -> Error {
    Error::io("write", "the result", error)
}

/// Writes `batches` as text. A table is cut to `width` columns, if given. Returns the number of rows.
pub(crate) async fn write_text(
    batches: BatchStream,
    format: TextFormat,
    width: Option<usize>,
    sink: &mut (dyn Write + Send),
) -> Result<usize> {
    let rows = match format {
        TextFormat::Table => table::write(batches, width, false, sink).await?,
        TextFormat::Csv => csv::write(batches, sink).await?,
        TextFormat::Jsonl => write_json::<LineDelimited>(batches, sink).await?,
        TextFormat::Json => {
            let rows = write_json::<JsonArray>(batches, sink).await?;
            writeln!(sink).map_err(failed)?;
            rows
        }
    };
    sink.flush().map_err(failed)?;
    Ok(rows)
}

async fn write_json<F: JsonFormat>(
    batches: BatchStream,
    sink: &mut (dyn Write + Send),
) -> Result<usize> {
    let mut writer = arrow::json::WriterBuilder::new()
        .with_explicit_nulls(true)
        .build::<_, F>(sink);
    let mut batches = batches.printable();
    let mut rows = 0;
    while let Some(batch) = batches.next_batch().await? {
        writer.write(&batch)?;
        rows += batch.num_rows();
    }
    writer.finish()?;
    Ok(rows)
}

async fn write_ipc(batches: BatchStream, sink: &mut (dyn Write + Send)) -> Result<usize> {
    let mut batches = batches.portable();
    let mut rows = 0;
    let mut writer = arrow::ipc::writer::FileWriter::try_new(sink, &batches.schema())?;
    while let Some(batch) = batches.next_batch().await? {
        writer.write(&batch)?;
        rows += batch.num_rows();
    }
    writer.finish()?;
    Ok(rows)
}

/// Writes `batches` in the format that the extension of `path` names. Returns the number of rows.
pub(crate) async fn write_file(batches: BatchStream, path: &Path) -> Result<usize> {
    let extension = path
        .extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    with_file(path, async |sink| match &*extension {
        "parquet" => write_parquet(batches, sink).await,
        "arrow" | "ipc" | "feather" => write_ipc(batches, sink).await,
        "xlsx" => write_workbook(batches, sink).await,
        "csv" => write_text(batches, TextFormat::Csv, None, sink).await,
        "json" => write_text(batches, TextFormat::Json, None, sink).await,
        "jsonl" | "ndjson" => write_text(batches, TextFormat::Jsonl, None, sink).await,
        _ => Err(Error::invalid(format!(
            "cannot tell the format of {}; end it in .parquet, .arrow, .xlsx, .csv, .json or .jsonl",
            path.display()
        ))),
    })
    .await
}

/// Lets `fill` write a file, which appears at `path` whole or not at all.
pub(crate) async fn with_file<T>(
    path: &Path,
    fill: impl AsyncFnOnce(&mut (dyn Write + Send)) -> Result<T>,
) -> Result<T> {
    let name = path
        .file_name()
        .and_then(|name| name.to_str())
        .ok_or_else(|| Error::invalid(format!("{} is not a file name", path.display())))?;
    let folder = storage::open(path.parent().unwrap_or(path))?;
    // Nothing would ever remove a named file that a killed command left here.
    let mut scratch = folder.unnamed_scratch()?;
    let mut sink = std::io::BufWriter::new(&mut scratch);
    let result = fill(&mut sink).await?;
    sink.flush()
        .map_err(|error| Error::io("write", path.display(), error))?;
    drop(sink);
    folder.install(name, scratch)?;
    folder.settle("")?;
    Ok(result)
}
