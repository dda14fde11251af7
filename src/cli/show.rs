//! The command `show`: a run as text. All that came from a record is made printable, and set in below its heading.

use chrono::{DateTime, Utc};
use runlake_core::money::dollars;
use runlake_core::wording::printable;
use runlake_formats::text::{counted, grouped};

use super::args;
use super::commands::{ALL_TABLES, Context};
use crate::output::TextFormat;
use crate::{Error, Result, Step, Transcript};

/// How much of a text is shown without `--full`.
const SHOWN_BYTES: usize = 1_000;
const SHOWN_LINES: usize = 12;

impl Context {
    pub(super) fn show(&mut self, run: &str, is_full: bool, from: &args::From) -> Result<()> {
        let transcript = self.source(from, ALL_TABLES)?.transcript(run)?;
        match self.console.format {
            TextFormat::Table => {
                let mut page = Page {
                    text: String::new(),
                    margin: String::new(),
                    is_full,
                };
                page.run("run", &transcript);
                self.console.page(&page.text)
            }
            TextFormat::Json | TextFormat::Jsonl => self
                .console
                .print(serde_json::to_string(&transcript).map_err(Error::internal)? + "\n"),
            TextFormat::Csv => Err(Error::invalid("a run is no table; choose --format json")),
        }
    }
}

struct Page {
    text: String,
    /// What each line starts with, which shows how deep a sub-agent is.
    margin: String,
    is_full: bool,
}

fn cost(usd: Option<f64>) -> String {
    usd.map_or("unpriced".into(), |usd| {
        dollars((usd * 1e9).round() as i128, 4)
    })
}

fn duration(ms: i64) -> String {
    match ms {
        ..1_000 => format!("{ms} ms"),
        1_000..120_000 => format!("{:.1} s", ms as f64 / 1e3),
        _ => format!("{} min", grouped(ms / 60_000)),
    }
}

fn listed<const N: usize>(parts: [Option<String>; N]) -> String {
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

impl Page {
    fn line(&mut self, text: &str) {
        let line = format!("{}{}", self.margin, printable(&text.replace('\t', "    ")));
        self.text += line.trim_end();
        self.text.push('\n');
    }

    fn heading(&mut self, time: Option<DateTime<Utc>>, what: &str, details: &str) {
        let time = time
            .map(|time| format!("{} ", time.format("%T")))
            .unwrap_or_default();
        self.line(&format!("{time}{what}  {details}"));
    }

    fn quote(&mut self, label: &str, text: &str) {
        let text = text.trim_end();
        let lines: usize = text
            .split_inclusive('\n')
            .take(SHOWN_LINES)
            .map(str::len)
            .sum();
        let end = if self.is_full {
            text.len()
        } else {
            text.floor_char_boundary(lines.min(SHOWN_BYTES))
        };
        for (number, line) in text[..end].lines().enumerate() {
            let label = if number == 0 {
                label.into()
            } else {
                " ".repeat(label.len())
            };
            self.line(&format!("    {label}{line}"));
        }
        if end < text.len() {
            self.line(&format!(
                "    … {} more; --full shows all",
                counted(text[end..].chars().count(), "character")
            ));
        }
    }

    fn run(&mut self, kind: &str, run: &Transcript) {
        self.line(&format!(
            "{kind} {}  {}",
            run.run_id,
            listed([Some(run.format.clone()), run.status.clone()])
        ));
        self.line(&listed([
            run.started_at
                .map(|time| time.format("%F %T UTC").to_string()),
            run.started_at
                .zip(run.ended_at)
                .map(|(start, end)| duration((end - start).num_milliseconds())),
            Some(counted(run.calls, "call")),
            run.total_tokens.map(|tokens| counted(tokens, "token")),
            run.cost_usd.map(|usd| cost(Some(usd))),
            (run.total_cost_usd > run.cost_usd)
                .then(|| format!("{} with sub-agents", cost(run.total_cost_usd))),
            (run.unpriced_calls > 0).then(|| format!("{} unpriced", grouped(run.unpriced_calls))),
        ]));
        self.quote("title: ", run.title.as_deref().unwrap_or_default());
        let labels: Vec<String> = run
            .labels
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        self.quote("labels: ", &labels.join(", "));
        self.quote("error: ", run.error.as_deref().unwrap_or_default());
        let mut follows_message = false;
        for step in &run.steps {
            if !(follows_message && matches!(step, Step::Call { .. })) {
                self.line("");
            }
            follows_message = matches!(step, Step::Message { .. });
            self.step(step);
        }
    }

    fn step(&mut self, step: &Step) {
        match step {
            Step::Message {
                created_at,
                role,
                sender,
                content,
                kind,
            } => {
                // The role would pass these off as a reply or a prompt.
                let special = kind
                    .as_deref()
                    .filter(|kind| ["thinking", "harness"].contains(kind));
                self.heading(
                    *created_at,
                    special.or(role.as_deref()).unwrap_or("message"),
                    sender.as_deref().unwrap_or_default(),
                );
                self.quote("", content);
            }
            Step::Call {
                created_at,
                model,
                input_tokens,
                cache_read_tokens,
                output_tokens,
                cost_usd,
                duration_ms,
                ..
            } => {
                let count = |count: &Option<i64>, what| {
                    count.map(|count| format!("{} {what}", grouped(count)))
                };
                let details = [
                    model.clone(),
                    count(input_tokens, "in"),
                    count(
                        &cache_read_tokens.filter(|count| *count > 0),
                        "of them cached",
                    ),
                    count(output_tokens, "out"),
                    Some(cost(*cost_usd)),
                    duration_ms.map(duration),
                ];
                self.heading(*created_at, "call", &listed(details));
            }
            Step::FailedCall {
                created_at,
                model,
                status,
                error_kind,
            } => {
                self.heading(
                    *created_at,
                    "failed call",
                    &listed([
                        model.clone(),
                        status.map(|status| status.to_string()),
                        error_kind.clone(),
                    ]),
                );
            }
            Step::ToolCall {
                created_at,
                name,
                arguments,
                result,
                is_error,
                duration_ms,
                exit_code,
                ..
            } => {
                let has_failed = *is_error == Some(true);
                self.heading(
                    *created_at,
                    "tool",
                    &listed([
                        name.clone(),
                        has_failed.then(|| "failed".into()),
                        exit_code
                            .filter(|code| *code != 0)
                            .map(|code| format!("exit code {code}")),
                        duration_ms.map(duration),
                    ]),
                );
                self.quote("arguments: ", arguments.as_deref().unwrap_or_default());
                self.quote(
                    if has_failed { "error: " } else { "result: " },
                    result.as_deref().unwrap_or_default(),
                );
            }
            Step::Run(child) => {
                let outer = self.margin.len();
                self.margin += "│ ";
                self.run("sub-agent", child);
                self.margin.truncate(outer);
            }
            _ => {}
        }
    }
}
