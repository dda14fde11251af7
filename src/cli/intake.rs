//! The commands that add records: `ingest`, with or without `--watch`, `receive` and `restore`.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use runlake_core::wording::printable;
use runlake_formats::text::counted;

use super::commands::{Context, note_what_is_due};
use super::console::{note, progress};
use super::local::with_local;
use super::notes::{self, Reading};
use super::{args, summaries};
use crate::{DocumentStore, IngestOptions, IngestSummary, ReceiveOptions, Receiver, Result};

impl Context {
    fn ingest_options(&self, records: args::Records) -> IngestOptions {
        let kept = records.keep_field.into_iter().map(|field| (field, true));
        let dropped = records.drop_field.into_iter().map(|field| (field, false));
        let mut options = IngestOptions::default()
            .with_fields(kept.chain(dropped).collect())
            .with_no_text(records.no_text)
            .with_stop(self.stop.clone());
        options.key = records.key;
        options.labels = records.labels.into_iter().collect();
        options.model = records.model;
        options.time = records.time;
        options
    }

    pub(super) async fn ingest(
        &mut self,
        args::Ingest {
            paths,
            local,
            watch,
            records,
        }: args::Ingest,
    ) -> Result<()> {
        let paths = with_local(paths, local, watch)?;
        let options = self.ingest_options(records).with_watches_agents(local);
        if watch {
            let mut journal = Journal::measure(&self.location);
            let mut is_first = true;
            return DocumentStore::watch(&self.location, &paths, &options, |outcome| {
                if let Some(summary) = outcome.as_ref().ok()
                    && std::mem::take(&mut is_first)
                {
                    Reading::IntoStore.note_problems(summary, &self.location);
                    notes::unapplied(&summary.unapplied, &options, &self.location);
                    note(format_args!(
                        "{}\nwatching; Ctrl-C stops",
                        summaries::ingest(summary)
                    ));
                } else {
                    journal.add(&outcome);
                }
            });
        }
        // The progress bar goes before anything is printed.
        let with_bar = options.clone().with_progress(progress(true));
        let (store, summary) =
            DocumentStore::open_for_one_ingest(&self.location, &paths, &with_bar)?;
        drop(with_bar);
        Reading::IntoStore.note_problems(&summary, &self.location);
        notes::unapplied(&summary.unapplied, &options, &self.location);
        self.set_status(&summary);
        note_what_is_due(&store)?;
        self.console
            .summary(&summary, summaries::ingest(&summary))
            .await
    }

    pub(super) async fn restore(&mut self, export: &Path) -> Result<()> {
        let (store, summary) = DocumentStore::restore(&self.location, export, &progress(true))?;
        self.console
            .summary(&summary, summaries::restore(&summary))
            .await?;
        if summary.repriced_calls > 0 {
            note(format_args!(
                "note: {} priced anew, since the export has no cost for the same counts",
                counted(summary.repriced_calls, "call")
            ));
        }
        note_what_is_due(&store)
    }

    pub(super) async fn receive(&mut self, arguments: args::Receive) -> Result<()> {
        let options = ReceiveOptions {
            address: arguments.listen,
            grpc_address: arguments.grpc_listen,
            token: std::env::var("RUNLAKE_RECEIVE_TOKEN")
                .ok()
                .filter(|token| !token.is_empty()),
            tls: arguments.tls.files(),
            max_body_mib: arguments.max_body,
            ingest: self.ingest_options(arguments.records),
        };
        options.check()?;
        let store = DocumentStore::open(&self.location)?;
        note_what_is_due(&store)?;
        let mut journal = Journal::measure(&self.location);
        let receiver = store
            .receive(&options, move |outcome| journal.add(outcome))
            .await?;
        self.console.print(variables(&receiver, &options))?;
        note("receiving; Ctrl-C stops");
        receiver.run().await;
        Ok(())
    }
}

/// What senders set, as lines for a shell. The token is named, not shown.
fn variables(receiver: &Receiver, options: &ReceiveOptions) -> String {
    let scheme = if options.tls.is_some() {
        "https"
    } else {
        "http"
    };
    let (http, grpc) = (receiver.address(), receiver.grpc_address());
    let mut lines = format!(
        "export OTEL_EXPORTER_OTLP_ENDPOINT={scheme}://{http}\nexport OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf\n"
    );
    if options.token.is_some() {
        lines +=
            "export OTEL_EXPORTER_OTLP_HEADERS=\"authorization=Bearer%20$RUNLAKE_RECEIVE_TOKEN\"\n";
    }
    lines
        + &format!(
            "# for gRPC: OTEL_EXPORTER_OTLP_ENDPOINT={scheme}://{grpc} OTEL_EXPORTER_OTLP_PROTOCOL=grpc\n"
        )
}

/// What a command that runs for long says of its commits: a line a minute, and each kind of trouble as often.
struct Journal {
    store: PathBuf,
    /// What has come since the last line.
    unsaid: IngestSummary,
    said: Option<Instant>,
    warned: Option<Instant>,
    failed: Option<Instant>,
}

/// Whether a minute has passed since `last`, which then becomes now.
fn is_due(last: &mut Option<Instant>) -> bool {
    let is_due = last.is_none_or(|last| last.elapsed() > Duration::from_secs(60));
    if is_due {
        *last = Some(Instant::now());
    }
    is_due
}

impl Journal {
    fn measure(store: &Path) -> Self {
        Self {
            store: store.into(),
            unsaid: IngestSummary::default(),
            said: None,
            warned: None,
            failed: None,
        }
    }

    fn add(&mut self, outcome: &Result<IngestSummary>) {
        match outcome {
            Err(error) if is_due(&mut self.failed) => {
                note(format_args!("error: {}", printable(&error.to_string())))
            }
            Err(_) => {}
            Ok(summary) => {
                let has_trouble = summary.rejected + summary.unread > 0;
                if !summary.failures.is_empty() || (has_trouble && is_due(&mut self.warned)) {
                    let mut summary = summary.clone();
                    summary.pending.clear();
                    summary.first_passed_over.clear();
                    Reading::IntoStore.note_problems(&summary, &self.store);
                }
                self.unsaid.new += summary.new;
                self.unsaid.calls += summary.calls;
                self.unsaid.rejected += summary.rejected;
                if self.unsaid.new > 0 && is_due(&mut self.said) {
                    self.say();
                }
            }
        }
    }

    fn say(&mut self) {
        let IngestSummary {
            new,
            calls,
            rejected,
            ..
        } = std::mem::take(&mut self.unsaid);
        if new + rejected > 0 {
            let calls = counted(calls, "call");
            note(format_args!(
                "{} {new} new, {calls}, {rejected} rejected",
                chrono::Utc::now().format("%FT%TZ")
            ));
        }
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        self.say();
    }
}
