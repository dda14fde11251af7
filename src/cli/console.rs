//! Results to standard output, and notes and progress to standard error.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::process::{Command, Stdio};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use runlake_core::wording::printable;
use serde::Serialize;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::output::{self, TextFormat};
use crate::{BatchStream, Error, Progress, Result};

pub(super) struct Console {
    pub(super) format: TextFormat,
    stdout: BufWriter<Stdout>,
    is_terminal: bool,
    /// The reader of standard output has gone away.
    pub(super) closed: bool,
    /// Tables are shown as a line for each column.
    pub(super) is_expanded: bool,
}

/// Writes a message of any number of lines to standard error.
pub(super) fn note(message: impl Display) {
    let lines: Vec<String> = message
        .to_string()
        .lines()
        .map(|line| printable(line).into())
        .collect();
    writeln!(io::stderr(), "{}", lines.join("\n")).ok();
}

/// Writes the `tracing` events that `RUST_LOG` asks for to standard error, such as `runlake=debug`.
pub(super) fn show_events() {
    let wanted = std::env::var("RUST_LOG").unwrap_or_else(|_| "runlake_core=error".into());
    match wanted.parse::<Targets>() {
        Ok(targets) => {
            let layer = tracing_subscriber::fmt::layer().with_writer(io::stderr);
            tracing_subscriber::registry()
                .with(layer)
                .with(targets)
                .try_init()
                .ok();
        }
        Err(error) => note(format_args!("note: RUST_LOG is ignored: {error}")),
    }
}

/// A bar that shows only on a terminal, and goes when its last clone is dropped.
pub(super) fn progress(counts_bytes: bool) -> Progress {
    let figures = if counts_bytes {
        "{bytes}/{total_bytes} {bytes_per_sec}"
    } else {
        "{human_pos}/{human_len}"
    };
    let style = ProgressStyle::with_template(&format!("{{wide_bar}} {figures} {{elapsed}}"))
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::no_length()
        .with_style(style)
        .with_finish(ProgressFinish::AndClear);
    Progress::new(move |done, total| {
        if let Some(total) = total {
            bar.set_length(total);
        }
        bar.set_position(done);
    })
}

impl Console {
    pub(super) fn new(format: TextFormat) -> Self {
        Self {
            format,
            stdout: BufWriter::with_capacity(64 << 10, io::stdout()),
            is_terminal: io::stdout().is_terminal(),
            closed: false,
            is_expanded: false,
        }
    }

    /// The terminal's width. In a pipe there is none, and nothing is cut.
    pub(super) fn width(&self) -> Option<usize> {
        terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into())
    }

    pub(super) fn print(&mut self, text: impl Display) -> Result<()> {
        self.write_all(text.to_string().as_bytes())
            .and_then(|()| self.flush())
            .map_err(|error| Error::io("write", "the result", error))
    }

    pub(super) async fn table(&mut self, batches: BatchStream) -> Result<usize> {
        if !self.is_expanded {
            return output::write_text(batches, self.format, self.width(), self).await;
        }
        let rows = output::table::write(batches, self.width(), true, self).await?;
        self.print("").map(|()| rows)
    }

    /// Prints `text`, which has no control characters, through `PAGER` if it is longer than the terminal.
    pub(super) fn page(&mut self, text: &str) -> Result<()> {
        let size = terminal_size::terminal_size_of(io::stdout());
        let is_long = size.is_some_and(|(width, height)| {
            text.lines()
                .map(|line| 1 + line.len() / usize::from(width.0.max(1)))
                .sum::<usize>()
                >= height.0.into()
        });
        let pager = std::env::var("PAGER").unwrap_or_else(|_| "less".into());
        let mut words = if is_long { pager.as_str() } else { "" }.split_whitespace();
        let started = words.next().and_then(|program| {
            Command::new(program)
                .args(words)
                .stdin(Stdio::piped())
                .spawn()
                .ok()
        });
        let Some(mut pager) = started else {
            return self.print(text);
        };
        // The reader may leave before the end.
        pager
            .stdin
            .take()
            .map(|mut input| input.write_all(text.as_bytes()));
        pager
            .wait()
            .map(drop)
            .map_err(|error| Error::io("run", "the pager", error))
    }

    /// Prints `text` for people, or `summary` in the format that was asked for.
    pub(super) async fn summary(
        &mut self,
        summary: &impl Serialize,
        text: impl Display,
    ) -> Result<()> {
        let value = serde_json::to_value(summary).map_err(Error::internal)?;
        let rows = value
            .as_array()
            .map_or(std::slice::from_ref(&value), Vec::as_slice);
        match self.format {
            TextFormat::Table => self.print(format_args!("{text}\n")),
            TextFormat::Json => self.print(format_args!("{value}\n")),
            TextFormat::Jsonl => rows
                .iter()
                .try_for_each(|row| self.print(format_args!("{row}\n"))),
            TextFormat::Csv => {
                let cell = |value: &serde_json::Value| {
                    value
                        .as_str()
                        .map_or_else(|| value.to_string(), String::from)
                };
                let names = rows
                    .first()
                    .and_then(|row| row.as_object())
                    .into_iter()
                    .flat_map(|row| row.keys());
                let columns = names.map(|name| {
                    (
                        name,
                        std::sync::Arc::new(
                            rows.iter()
                                .map(|row| Some(cell(&row[name])))
                                .collect::<arrow::array::StringArray>(),
                        ) as _,
                    )
                });
                self.table(BatchStream::from_batch(
                    arrow::array::RecordBatch::try_from_iter(columns)?,
                ))
                .await
                .map(drop)
            }
        }
    }

    fn watch<T>(&mut self, result: io::Result<T>) -> io::Result<T> {
        result.inspect_err(|error| self.closed |= error.kind() == io::ErrorKind::BrokenPipe)
    }
}

impl Write for Console {
    /// Whatever the format, no control character but the line feed reaches a terminal.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = if self.is_terminal {
            let text = String::from_utf8_lossy(bytes);
            self.stdout.write_all(
                text.split('\n')
                    .map(printable)
                    .collect::<Vec<_>>()
                    .join("\n")
                    .as_bytes(),
            )
        } else {
            self.stdout.write_all(bytes)
        };
        self.watch(written.map(|()| bytes.len()))
    }

    fn flush(&mut self) -> io::Result<()> {
        let flushed = self.stdout.flush();
        self.watch(flushed)
    }
}
