//! The groups of flags that commands are made of.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use chrono::{DateTime, Utc};
use clap::Args;
use runlake_core::time::parse_argument;
use runlake_core::time_zone::time_zone;

use super::local::agent_names;
use super::values::{address, bound, budget, duration, interval, mode, pair, query, time, zone};
use crate::{Partitioning, TimeRange, Tls, UsageOptions};

#[derive(Args)]
pub(super) struct Ingest {
    /// Files, folders, exports, s3:// URLs, or - for standard input
    #[arg(required_unless_present = "local", value_name = "PATH")]
    pub(super) paths: Vec<PathBuf>,
    #[arg(long, help = format!("Read this user's sessions of {}", agent_names("and")))]
    pub(super) local: bool,
    /// Keep following them, through growth, rotation and new files, until stopped
    #[arg(long)]
    pub(super) watch: bool,
    #[command(flatten)]
    pub(super) records: Records,
}

#[derive(Args)]
pub(super) struct Receive {
    /// Where to listen for HTTP; any address but loopback needs the token and TLS
    #[arg(long, default_value = "127.0.0.1:4318", value_parser = address, value_name = "ADDR")]
    pub(super) listen: SocketAddr,
    /// Where to listen for gRPC
    #[arg(long, default_value = "127.0.0.1:4317", value_parser = address, value_name = "ADDR")]
    pub(super) grpc_listen: SocketAddr,
    /// The largest body of a request, packed or unpacked
    #[arg(long, default_value_t = 64, value_name = "MIB")]
    pub(super) max_body: u32,
    #[command(flatten)]
    pub(super) tls: Certificate,
    #[command(flatten)]
    pub(super) records: Records,
}

/// What is added to, and left out of, new records.
#[derive(Args)]
pub(super) struct Records {
    /// The key of every record, in place of its own
    #[arg(long)]
    pub(super) key: Option<String>,
    /// A label for every record (repeatable)
    #[arg(long = "label", value_parser = pair, value_name = "NAME=VALUE")]
    pub(super) labels: Vec<(String, String)>,
    /// The model of calls that name none
    #[arg(long, value_name = "NAME")]
    pub(super) model: Option<String>,
    /// The time of records that have none
    #[arg(long, value_parser = time)]
    pub(super) time: Option<DateTime<Utc>>,
    /// Store this field, a name or a JSON pointer, although it holds credentials (repeatable)
    #[arg(long, value_name = "FIELD", value_delimiter = ',')]
    pub(super) keep_field: Vec<String>,
    /// Leave this field, a name or a JSON pointer, out of the store (repeatable)
    #[arg(long, value_name = "FIELD", value_delimiter = ',')]
    pub(super) drop_field: Vec<String>,
    /// Store ids, times, counts and names, and no prompt, reply or tool text
    #[arg(long)]
    pub(super) no_text: bool,
}

#[derive(Args)]
pub(super) struct From {
    /// Read these files or folders instead of the store, and keep nothing (repeatable)
    #[arg(id = "from", long, value_name = "PATH")]
    pub(super) paths: Vec<PathBuf>,
    #[arg(long, help = format!("Like --from, with this user's sessions of {}", agent_names("and")))]
    pub(super) local: bool,
}

impl From {
    pub(super) fn is_store(&self) -> bool {
        self.paths.is_empty() && !self.local
    }
}

#[derive(Args)]
pub(super) struct Filter {
    /// Only this key
    #[arg(long)]
    pub(super) key: Option<String>,
    /// Only from this time on, such as 2026, 2026-07, 2026-07-20, today, monday, last-week, this-month or 30d
    #[arg(long, value_parser = bound, value_name = "TIME")]
    since: Option<String>,
    /// Only before this time
    #[arg(long, value_parser = bound, value_name = "TIME")]
    until: Option<String>,
}

impl Filter {
    /// Ends the process, as for any wrong argument, if the range ends before it starts.
    pub(super) fn range(&self, zone: chrono_tz::Tz) -> TimeRange {
        let now = Utc::now();
        let read = |bound: &Option<String>| {
            bound
                .as_ref()
                .map(|text| parse_argument(text, &zone, now))
                .transpose()
        };
        let range = || {
            let range = TimeRange {
                since: read(&self.since)?,
                until: read(&self.until)?,
            };
            range.check().map(|()| range)
        };
        range().unwrap_or_else(|error| {
            clap::Error::raw(
                clap::error::ErrorKind::ValueValidation,
                format!("{error}\n"),
            )
            .exit()
        })
    }
}

#[derive(Args)]
pub(super) struct Grouping {
    /// Any mix of hour, day, week, month, model, provider, key, run, session, format and label names
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    by: Vec<String>,
    /// The time zone of the periods and of the range, such as America/New_York
    #[arg(long, default_value = "UTC", value_parser = zone, value_name = "ZONE")]
    tz: String,
    #[command(flatten)]
    filter: Filter,
}

impl Grouping {
    pub(super) fn options(self, default: &[&str]) -> UsageOptions {
        let by = self
            .by
            .iter()
            .map(|name| name.trim())
            .chain(default.iter().copied().filter(|_| self.by.is_empty()));
        let by: indexmap::IndexSet<String> = by
            .filter(|name| !name.is_empty())
            .map(String::from)
            .collect();
        let zone = time_zone(Some(&self.tz)).unwrap_or_default();
        let mut options = UsageOptions::default()
            .with_by(by)
            .with_range(self.filter.range(zone))
            .with_time_zone(self.tz);
        options.key = self.filter.key;
        options
    }
}

#[derive(Args)]
pub(super) struct Usage {
    /// Files or folders to read instead of the store, as with --from
    #[arg(value_name = "PATH")]
    pub(super) files: Vec<PathBuf>,
    #[command(flatten)]
    pub(super) from: From,
    #[command(flatten)]
    pub(super) grouping: Grouping,
    /// Only the calls for which this SQL condition on the table usage holds
    #[arg(long = "where", value_name = "SQL")]
    pub(super) condition: Option<String>,
    /// Set each row beside the period before, and say where the change came from
    #[arg(long)]
    pub(super) compare: bool,
    /// Divide the cost into uncached input, cache reads, cache writes, output and the rest
    #[arg(long, conflicts_with = "compare")]
    pub(super) split: bool,
    /// Price the same calls at the rates of this model
    #[arg(long, value_name = "NAME", conflicts_with = "compare")]
    pub(super) as_model: Option<String>,
    /// End with status 4 if a row costs more than this many dollars, or some cost is unknown
    #[arg(long, value_parser = budget, value_name = "USD")]
    pub(super) budget: Option<f64>,
    /// Write the table to an .xlsx, .csv, .parquet, .arrow, .json or .jsonl file
    #[arg(short, long, value_name = "FILE")]
    pub(super) output: Option<PathBuf>,
}

#[derive(Args)]
pub(super) struct Runs {
    /// Put the dearest first, with the cost of their sub-agents
    #[arg(long)]
    pub(super) dearest: bool,
    /// How many runs to list
    #[arg(long, default_value_t = 20, value_name = "N")]
    pub(super) limit: u32,
    #[command(flatten)]
    pub(super) from: From,
    #[command(flatten)]
    pub(super) filter: Filter,
    /// The time zone of the range, such as America/New_York
    #[arg(long, default_value = "UTC", value_parser = zone, value_name = "ZONE")]
    tz: String,
}

impl Runs {
    pub(super) fn zone(&self) -> chrono_tz::Tz {
        time_zone(Some(&self.tz)).unwrap_or_default()
    }
}

#[derive(Args)]
pub(super) struct Explain {
    /// Only this run and its sub-agents: its id, or any unique start of it
    pub(super) run: Option<String>,
    #[command(flatten)]
    pub(super) from: From,
    #[command(flatten)]
    pub(super) filter: Filter,
    /// Only the calls for which this SQL condition on the table usage holds
    #[arg(long = "where", value_name = "SQL")]
    pub(super) condition: Option<String>,
    /// The time zone of the range and of the times shown, such as America/New_York
    #[arg(long, default_value = "UTC", value_parser = zone, value_name = "ZONE")]
    pub(super) tz: String,
}

#[derive(Args)]
pub(super) struct Reconcile {
    /// Cost and usage reports of Anthropic or OpenAI, as JSON or CSV, or any CSV with a day, a model and an amount
    #[arg(required = true, value_name = "FILE")]
    pub(super) bills: Vec<PathBuf>,
    #[command(flatten)]
    pub(super) from: From,
    #[command(flatten)]
    pub(super) filter: Filter,
    /// Only the calls for which this SQL condition on the table usage holds
    #[arg(long = "where", value_name = "SQL")]
    pub(super) condition: Option<String>,
}

#[derive(Args)]
pub(super) struct Report {
    /// The HTML file to write
    #[arg(short, long, value_name = "FILE")]
    pub(super) output: PathBuf,
    /// Show the titles of runs, which are the start of their prompts
    #[arg(long)]
    pub(super) titles: bool,
    #[command(flatten)]
    pub(super) from: From,
    #[command(flatten)]
    pub(super) grouping: Grouping,
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("what").required(true))]
pub(super) struct Label {
    /// The labels to set; an empty value removes one
    #[arg(group = "what", requires = "condition", value_parser = pair, value_name = "NAME=VALUE")]
    pub(super) labels: Vec<(String, String)>,
    /// The documents to set them on, as an SQL condition
    #[arg(long = "where", conflicts_with_all = ["map", "unmap"], value_name = "SQL")]
    pub(super) condition: Option<String>,
    /// A CSV file whose first column names a label, key or model; the others become labels
    #[arg(long, group = "what", value_name = "FILE")]
    pub(super) map: Option<PathBuf>,
    /// Remove the map whose first column had this name
    #[arg(long, group = "what", value_name = "NAME")]
    pub(super) unmap: Option<String>,
}

#[derive(Args)]
pub(super) struct Sql {
    /// The query, or the name of one listed below; with none, it is read from standard input or a prompt
    #[arg(allow_hyphen_values = true, value_parser = query)]
    pub(super) query: Option<String>,
    /// Read the query from a file
    #[arg(short, long, conflicts_with = "query")]
    pub(super) file: Option<PathBuf>,
    /// Read a CSV or Parquet file as a table (repeatable)
    #[arg(long = "table", value_parser = pair, value_name = "NAME=FILE")]
    pub(super) tables: Vec<(String, String)>,
    /// Write the result to a .parquet, .arrow, .xlsx, .csv, .json or .jsonl file
    #[arg(short, long, value_name = "FILE")]
    pub(super) output: Option<PathBuf>,
    #[command(flatten)]
    pub(super) from: From,
    #[command(flatten)]
    pub(super) cluster: Cluster,
}

#[derive(Args)]
pub(super) struct Export {
    /// Tables and views; by default all of them
    #[arg(value_name = "TABLE")]
    pub(super) tables: Vec<String>,
    /// The folder or s3:// URL to keep up to date
    #[arg(long, value_name = "DIR")]
    pub(super) out: PathBuf,
    /// Write Delta Lake tables, which a warehouse follows by itself and never sees half written
    #[arg(long)]
    pub(super) delta: bool,
    /// How long replaced files of a Delta table stay for its readers, such as 7d; later exports keep it [default: 1h]
    #[arg(long, value_parser = duration, value_name = "TIME", requires = "delta")]
    pub(super) grace: Option<Duration>,
    /// Keep the folder current as the store changes, until stopped
    #[arg(long, conflicts_with_all = ["from", "local"])]
    pub(super) watch: bool,
    /// With --watch, the pause between looks at the store, such as 5s or 10min
    #[arg(long, value_parser = interval, value_name = "TIME", default_value = "30s", requires = "watch")]
    pub(super) interval: Duration,
    /// How each table's folder is divided
    #[arg(long, value_enum, default_value_t)]
    pub(super) partition: Partition,
    /// Export a query as a table (repeatable)
    #[arg(long = "query", value_parser = pair, value_name = "NAME=SQL")]
    pub(super) queries: Vec<(String, String)>,
    /// Only these columns, each as column or table.column
    #[arg(long, value_delimiter = ',')]
    pub(super) columns: Vec<String>,
    /// Not these columns
    #[arg(long, value_delimiter = ',', value_name = "COLUMNS")]
    pub(super) without: Vec<String>,
    /// Replace what was exported with other options, from another store, or from files that are gone
    #[arg(long)]
    pub(super) replace: bool,
    /// Read the files that are there, and mend whatever differs from the store, the manifest too
    #[arg(long)]
    pub(super) verify: bool,
    /// Who may read the files, such as 640 or 644; later exports keep it [default: 600]
    #[arg(long, value_parser = mode, value_name = "OCTAL")]
    pub(super) mode: Option<u32>,
    #[command(flatten)]
    pub(super) filter: Filter,
    #[command(flatten)]
    pub(super) from: From,
    #[command(flatten)]
    pub(super) cluster: Cluster,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub(super) enum Partition {
    /// Folders like `month=2026-07`
    #[default]
    Month,
    /// Folders like `day=2026-07-20`
    Day,
    /// No folders
    None,
}

impl Partition {
    pub(super) fn partitioning(self) -> Partitioning {
        match self {
            Self::Month => Partitioning::Month,
            Self::Day => Partitioning::Day,
            Self::None => Partitioning::None,
        }
    }
}

#[derive(Args)]
pub(super) struct Dataset {
    /// The API whose requests the lines are shaped like
    #[arg(long = "as", default_value = "openai", value_parser = ["openai", "anthropic"], value_name = "API")]
    pub(super) api: String,
    /// Only the runs for which this SQL condition on the table runs holds
    #[arg(long = "where", value_name = "SQL")]
    pub(super) condition: Option<String>,
    /// Keep what the model thought
    #[arg(long)]
    pub(super) thinking: bool,
    /// Keep what an agent's tooling put in the user's place, such as reminders
    #[arg(long)]
    pub(super) harness: bool,
    /// Give each line the field run_id
    #[arg(long)]
    pub(super) ids: bool,
    /// The .jsonl or .parquet file to write; by default, standard output
    #[arg(short, long, value_name = "FILE")]
    pub(super) output: Option<PathBuf>,
    #[command(flatten)]
    pub(super) from: From,
}

#[derive(Args)]
pub(super) struct Annotate {
    /// What the answers are called, as in `usage --by NAME`
    pub(super) name: String,
    /// The server's base URL, ending in /v1
    #[arg(long, required_unless_present = "values", value_name = "URL")]
    pub(super) endpoint: Option<String>,
    /// The model to ask
    #[arg(long, required_unless_present = "values", value_name = "NAME")]
    pub(super) model: Option<String>,
    /// A text file with the question
    #[arg(long, required_unless_present = "values", value_name = "FILE")]
    pub(super) prompt: Option<PathBuf>,
    /// Load answers from a CSV, JSON lines or Parquet file with the columns run_id and value
    #[arg(long, value_name = "FILE", conflicts_with_all = ["endpoint", "model", "prompt", "condition", "budget", "dry_run"])]
    pub(super) values: Option<PathBuf>,
    /// The only answers that are stored; prune leaves these
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    pub(super) choices: Vec<String>,
    /// Only the runs for which this SQL condition on the table runs holds
    #[arg(long = "where", value_name = "SQL")]
    pub(super) condition: Option<String>,
    /// Stop, with status 4, before the spend could pass this many dollars [default: 10]
    #[arg(long, value_parser = budget, value_name = "USD")]
    pub(super) budget: Option<f64>,
    /// Leave out the middle of a run that has more than this many bytes
    #[arg(long, default_value_t = 24_000, value_parser = clap::value_parser!(u32).range(100..), value_name = "N")]
    pub(super) max_text_bytes: u32,
    /// The most tokens of an answer, with its reasoning
    #[arg(long, default_value_t = 2_000, value_parser = clap::value_parser!(u32).range(1..), value_name = "N")]
    pub(super) max_output_tokens: u32,
    /// How many requests run at once
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..), value_name = "N")]
    pub(super) concurrency: u16,
    /// How long one request may take
    #[arg(long, default_value_t = 120, value_parser = clap::value_parser!(u32).range(1..), value_name = "SECONDS")]
    pub(super) timeout: u32,
    /// Count the runs, tokens and dollars, and send nothing
    #[arg(long)]
    pub(super) dry_run: bool,
}

#[derive(Args)]
pub(super) struct Embed {
    /// The server's base URL, ending in /v1
    #[arg(long, env = "RUNLAKE_EMBED_ENDPOINT", value_name = "URL")]
    pub(super) endpoint: String,
    /// The embedding model
    #[arg(long, value_name = "NAME")]
    pub(super) model: String,
    /// A query with the columns doc_id and text; by default each title and summary
    #[arg(long, value_name = "SQL")]
    pub(super) query: Option<String>,
    /// The most texts in one request
    #[arg(long, default_value_t = 64, value_parser = clap::value_parser!(u16).range(1..=2048), value_name = "N")]
    pub(super) batch_size: u16,
    /// Cut longer texts to this many bytes
    #[arg(long, default_value_t = 8000, value_parser = clap::value_parser!(u32).range(4..), value_name = "N")]
    pub(super) max_text_bytes: u32,
    /// How many requests run at once
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..), value_name = "N")]
    pub(super) concurrency: u16,
    /// How long one request may take
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..), value_name = "SECONDS")]
    pub(super) timeout: u32,
    /// Count the texts that would be sent, and send nothing
    #[arg(long)]
    pub(super) dry_run: bool,
}

#[derive(Args)]
pub(super) struct Cluster {
    /// Run on these workers, each host:port (shared secret from RUNLAKE_CLUSTER_TOKEN)
    #[arg(long, value_delimiter = ',', value_name = "ADDRS", conflicts_with_all = ["from", "local"], hide = !cfg!(feature = "cluster"))]
    pub(super) workers: Vec<String>,
    /// A PEM file with the authority that signed the workers' certificates
    #[arg(long, env = "RUNLAKE_CLUSTER_CA", value_name = "FILE", hide = !cfg!(feature = "cluster"))]
    pub(super) tls_ca: Option<PathBuf>,
}

#[derive(Args)]
pub(super) struct Certificate {
    /// The certificate chain, as PEM
    #[arg(long, requires = "tls_key", value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// Its private key, as PEM
    #[arg(long, requires = "tls_cert", value_name = "FILE")]
    tls_key: Option<PathBuf>,
}

impl Certificate {
    pub(super) fn files(self) -> Option<Tls> {
        Some(Tls {
            certificate: self.tls_cert?,
            key: self.tls_key?,
        })
    }
}
