//! What a command that read files says of all that it did not take or do, and how to mend that.

use std::path::Path;

use runlake_core::ops::usage::unread;
use runlake_core::wording::{printable, some_of};
use runlake_formats::text::{counted, grouped};

use super::args::{DEFAULT_STORE, STORE_VARIABLE};
use super::console::note;
use crate::{IngestOptions, IngestSummary, MergedExport, RecordOption, Unapplied, Unread};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reading {
    IntoStore,
    /// With `--from` or `--local`, where the store only supplies its settings.
    Direct,
}

impl Reading {
    pub(super) fn note_problems(self, summary: &IngestSummary, store: &Path) {
        if !summary.borrowed_settings.is_empty() {
            note(format_args!(
                "note: using the settings of {}: {}",
                store.display(),
                printable(&summary.borrowed_settings.join(", "))
            ));
        }
        note_passed_over(summary);
        for export in &summary.exports {
            self.note_left_behind(export, store);
        }
        if let Some(Unread {
            source,
            position,
            field,
            ..
        }) = &summary.first_unread
        {
            let then = match self {
                Self::IntoStore => format!(", then run `{}`", command(store, &["rebuild"])),
                Self::Direct => String::new(),
            };
            note(format_args!(
                "unread: {}, such as `{}` in record {position} of {}; describe such records under [[types]], or name the field under [counts] ignore, in {}{then}",
                unread(summary.unread),
                printable(field),
                printable(source),
                store.join(runlake_store::settings::FILE).display()
            ));
        }
        unmatched(&summary.unmatched);
        for advice in &summary.metrics_advice {
            note(format_args!(
                "note: metrics give no calls, and no log events or spans came with them; {advice}"
            ));
        }
        for reject in &summary.rejects {
            note(format_args!("rejected: {}", printable(&reject.to_string())));
        }
        if let more @ 1.. = summary.rejected - summary.rejects.len() as u64 {
            let place = match self {
                Self::IntoStore => "all are in the table `rejects`",
                Self::Direct => "`sql --from` shows all in the table `rejects`",
            };
            note(format_args!("and {} more; {place}", grouped(more)));
        }
        let fate = match self {
            Self::IntoStore => "waits for the next ingest",
            Self::Direct => "is left out",
        };
        for file in summary.pending.iter().take(10) {
            note(format_args!(
                "pending: the last record of {} is unfinished, and {fate}",
                printable(file)
            ));
        }
        for failure in &summary.failures {
            note(format_args!("error: {}", printable(&failure.to_string())));
        }
    }

    fn note_left_behind(self, export: &MergedExport, store: &Path) {
        let location = printable(&export.location);
        if !export.settings_left.is_empty() {
            note(format_args!(
                "note: only the records of {location} were taken, and not its settings: {}. `runlake restore` makes a store that has those",
                printable(&export.settings_left.join(", "))
            ));
        }
        for (records, keeps_usage) in [
            (export.erased_there, false),
            (export.erased_keeping_usage, true),
        ] {
            if records == 0 {
                continue;
            }
            let mut words = vec!["erase", "--erased-in", &export.location, "--yes"];
            words.extend(keeps_usage.then_some("--keep-usage"));
            let advice = match self {
                Self::IntoStore => {
                    format!("; to erase them here too, run `{}`", command(store, &words))
                }
                Self::Direct => String::new(),
            };
            note(format_args!(
                "note: {} here had been erased{} from the store of {location}{advice}",
                counted(records, "record"),
                if keeps_usage {
                    ", but for their usage,"
                } else {
                    ""
                }
            ));
        }
    }
}

fn note_passed_over(summary: &IngestSummary) {
    let first = &summary.first_passed_over;
    if first.is_empty() {
        return;
    }
    note(format_args!(
        "note: {} passed over as no log ({}); name a file to read it",
        counted(summary.passed_over, "file"),
        some_of(first, summary.passed_over as usize)
    ));
}

pub(super) fn unmatched(unmatched: &[String]) {
    for what in unmatched {
        note(format_args!("note: {} matched nothing", printable(what)));
    }
}

/// Says which of `options` did not reach the records that `store` already had, with the command that does.
pub(super) fn unapplied(all: &[Unapplied], options: &IngestOptions, store: &Path) {
    for Unapplied {
        option,
        records,
        condition,
        others,
        ..
    } in all
    {
        let also = match others {
            0 => String::new(),
            _ => format!(
                " (and {} that arrived among them)",
                counted(others, "other record")
            ),
        };
        let prune = || {
            // What cannot be undone is offered only as a preview if it would take more.
            let mut words = vec!["prune", "--where", condition];
            words.extend((*others == 0).then_some("--yes"));
            format!(
                "to remove their text{also}, run `{}`",
                command(store, &words)
            )
        };
        let anew = || "only an ingest into a new store can change that".into();
        let (flag, advice) = match option {
            RecordOption::NoText => ("--no-text", prune()),
            RecordOption::DropField => ("--drop-field", prune()),
            RecordOption::Label => {
                let labels = Vec::from_iter(
                    options
                        .labels
                        .iter()
                        .map(|(name, value)| format!("{name}={value}")),
                );
                let mut words = vec!["label"];
                words.extend(labels.iter().map(String::as_str));
                words.extend(["--where", condition]);
                (
                    "--label",
                    format!("to label them{also}, run `{}`", command(store, &words)),
                )
            }
            RecordOption::Key => ("--key", anew()),
            RecordOption::Model => ("--model", anew()),
            RecordOption::Time => ("--time", anew()),
            _ => ("an option", anew()),
        };
        note(format_args!(
            "note: {flag} did not change {} that the store already had; {}",
            counted(records, "record"),
            printable(&advice)
        ));
    }
}

/// A command for a shell that has this one's environment and folder.
fn command(store: &Path, words: &[&str]) -> String {
    let mut line = String::from("runlake");
    for word in words {
        line += &format!(" {}", quoted(word));
    }
    if store != std::env::var_os(STORE_VARIABLE).unwrap_or(DEFAULT_STORE.into()) {
        line += &format!(" --store {}", quoted(&store.to_string_lossy()));
    }
    line
}

fn quoted(word: &str) -> String {
    if word
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_./:=@,".contains(c))
    {
        word.into()
    } else if word.contains(['"', '$', '`', '\\', '!']) {
        format!("'{}'", word.replace('\'', r"'\''"))
    } else {
        format!("\"{word}\"")
    }
}
