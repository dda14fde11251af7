//! The command `dataset`.

use std::io::Write;
use std::path::Path;
use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use runlake_formats::text::counted;
use runlake_store::sync::lock;

use super::args;
use super::commands::{ALL_TABLES, Context};
use super::console::{note, progress};
use crate::{
    Api, BatchStream, Conversation, Conversations, DatasetOptions, DatasetSummary, Error, Result,
    output,
};

/// About so many bytes of conversations are one batch of a Parquet file.
const BATCH_BYTES: usize = 8 << 20;

impl Context {
    pub(super) async fn dataset(&mut self, arguments: args::Dataset) -> Result<()> {
        let is_parquet = arguments.output.as_deref().map(is_parquet).transpose()?;
        let mut options = DatasetOptions::default()
            .with_api(arguments.api.parse::<Api>()?)
            .with_thinking(arguments.thinking)
            .with_harness(arguments.harness)
            .with_progress(progress(false));
        options.condition = arguments.condition;
        let conversations = self
            .source(&arguments.from, ALL_TABLES)?
            .conversations(&options)
            .await?;
        let summary = match &arguments.output {
            Some(path) if is_parquet == Some(true) => write_parquet(conversations, path).await?,
            Some(path) => {
                output::with_file(path, async |sink| {
                    write_lines(conversations, arguments.ids, sink)
                })
                .await?
            }
            None => write_lines(conversations, arguments.ids, &mut self.console)?,
        };
        drop(options);

        let mut text = format!("wrote {}", counted(summary.conversations, "conversation"));
        text.extend(
            arguments
                .output
                .as_ref()
                .map(|path| format!(" to {}", path.display())),
        );
        for (runs, why) in [
            (summary.pruned, "whose text is pruned"),
            (summary.without_reply, "without a reply"),
        ] {
            if runs > 0 {
                text += &format!("\nskipped {} {why}", counted(runs, "run"));
            }
        }
        match arguments.output {
            Some(_) => self.console.summary(&summary, text).await,
            None => {
                note(text);
                Ok(())
            }
        }
    }
}

fn is_parquet(path: &Path) -> Result<bool> {
    match &*path
        .extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase()
    {
        "parquet" => Ok(true),
        "jsonl" | "ndjson" => Ok(false),
        _ => Err(Error::invalid(format!(
            "cannot tell the format of {}; end it in .jsonl or .parquet",
            path.display()
        ))),
    }
}

fn write_lines(
    mut conversations: Conversations,
    with_ids: bool,
    sink: &mut (dyn Write + Send),
) -> Result<DatasetSummary> {
    let failed = |error| Error::io("write", "the dataset", error);
    for conversation in &mut conversations {
        conversation?.write_line(with_ids, sink).map_err(failed)?;
    }
    sink.flush().map_err(failed)?;
    Ok(conversations.summary())
}

async fn write_parquet(conversations: Conversations, path: &Path) -> Result<DatasetSummary> {
    let conversations = Arc::new(Mutex::new(conversations));
    let shared = conversations.clone();
    let batches = std::iter::from_fn(move || next_batch(&mut lock(&shared)).transpose());
    let stream = BatchStream::new(batch(&[])?.schema(), futures::stream::iter(batches));
    output::write_file(stream, path).await?;
    Ok(lock(&conversations).summary())
}

fn next_batch(conversations: &mut Conversations) -> Result<Option<RecordBatch>> {
    let mut taken = Vec::new();
    let mut bytes = 0;
    while bytes < BATCH_BYTES
        && let Some(conversation) = conversations.next().transpose()?
    {
        bytes += conversation.messages.len();
        taken.push(conversation);
    }
    (!taken.is_empty()).then(|| batch(&taken)).transpose()
}

fn batch(rows: &[Conversation]) -> Result<RecordBatch> {
    let texts = |text: fn(&Conversation) -> Option<&String>| {
        Arc::new(StringArray::from_iter(rows.iter().map(text))) as ArrayRef
    };
    Ok(RecordBatch::try_from_iter_with_nullable([
        ("run_id", texts(|row| Some(&row.run_id)), false),
        ("format", texts(|row| Some(&row.format)), false),
        ("system", texts(|row| row.system.as_ref()), true),
        ("messages", texts(|row| Some(&row.messages)), false),
        ("tools", texts(|row| row.tools.as_ref()), true),
    ])?)
}
