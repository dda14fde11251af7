//! Every command and flag, from which the help and the completions follow.

use std::net::SocketAddr;
use std::path::PathBuf;

use chrono::{DateTime, Utc};
use clap::{Args, Parser, Subcommand};

use super::values::{address, age, bound, bytes, pair, query, time, zone};
use crate::output::TextFormat;
use crate::{Partitioning, TimeRange, Tls, UsageOptions};
use runlake_core::time::parse_argument;

/// Turns the JSON that AI agents leave behind into tables: token usage, cost, runs, messages and tool calls.
#[derive(Parser)]
#[command(
    name = "runlake",
    version,
    max_term_width = 110,
    after_help = "\
Examples:
  runlake usage --from logs --by day,model        a cost table, keeping nothing
  runlake ingest logs && runlake export --out bi  keep the records, then write Parquet

Exit status: 0 done, 1 failed, 2 wrong arguments, 3 done but some records were rejected."
)]
pub(super) struct Cli {
    /// The store: a folder or an s3:// URL
    #[arg(
        long,
        global = true,
        env = "RUNLAKE_STORE",
        default_value = ".runlake",
        value_name = "PATH",
        help_heading = "Common options"
    )]
    pub(super) store: PathBuf,
    /// How results are printed
    #[arg(
        long,
        global = true,
        value_enum,
        default_value_t,
        help_heading = "Common options"
    )]
    pub(super) format: TextFormat,
    /// What all queries together may use before they spill to disk, such as 512MB
    #[arg(long, global = true, default_value = "2GB", value_parser = bytes, value_name = "SIZE", help_heading = "Common options")]
    pub(super) memory_limit: usize,
    #[command(subcommand)]
    pub(super) command: Command,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Add files, folders, exports or standard input to the store
    #[command(after_help = "Example:\n  runlake ingest logs/ more.jsonl.gz --label team=search")]
    Ingest(Ingest),
    /// Print the token and cost table
    #[command(
        after_help = "Example:\n  runlake usage --by month,team --since 2026-07 --tz Europe/Paris"
    )]
    Usage {
        #[command(flatten)]
        from: From,
        #[command(flatten)]
        grouping: Grouping,
    },
    /// Run read-only SQL, or open a prompt
    #[command(
        after_help = "Examples:\n  runlake sql \"SELECT model, sum(cost_usd) FROM usage GROUP BY 1\"\n  runlake sql -f queries/failed_runs.sql -o failed.parquet"
    )]
    Sql(Sql),
    /// Make a folder of Parquet equal to the tables, rewriting only what changed
    #[command(after_help = "Example:\n  runlake export usage runs --out warehouse --partition day")]
    Export(Export),
    /// Print one record as it arrived
    #[command(after_help = "Example:\n  runlake get 5d41402abc4b2a76b9719d91")]
    Get {
        /// The record's doc_id
        doc_id: String,
    },
    /// Write token, cost and failure charts as one offline page
    #[command(
        after_help = "Example:\n  runlake report -o july.html --since 2026-07 --until 2026-08"
    )]
    Report {
        /// The HTML file to write
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
        #[command(flatten)]
        from: From,
        #[command(flatten)]
        grouping: Grouping,
    },
    /// Serve the store, read-only, to PostgreSQL clients (user runlake, password from RUNLAKE_PASSWORD)
    #[command(
        after_help = "Example:\n  RUNLAKE_PASSWORD=secret runlake serve --listen 127.0.0.1:5433"
    )]
    Serve {
        /// Where to listen; any address but loopback needs TLS
        #[arg(long, default_value = "127.0.0.1:5433", value_parser = address, value_name = "ADDR")]
        listen: SocketAddr,
        /// How long a statement may run; 0 for no limit
        #[arg(long, default_value_t = 300, value_name = "SECONDS")]
        statement_timeout: u32,
        #[command(flatten)]
        tls: Certificate,
    },
    /// Save, list or drop views, which sql, export and serve all see
    #[command(
        after_help = "Example:\n  runlake view team_usage \"SELECT labels->>'team' AS team, * FROM usage\""
    )]
    View {
        /// The view; with none, all are listed
        name: Option<String>,
        /// The query to save under the name
        query: Option<String>,
        /// Remove the view
        #[arg(long, requires = "name", conflicts_with = "query")]
        drop: bool,
    },
    /// Derive every table again from the stored records, with today's readers, settings and prices
    #[command(after_help = "Example:\n  runlake rebuild --since 2026-08-01 --dry-run")]
    Rebuild {
        /// Show what would change, and change nothing
        #[arg(long)]
        dry_run: bool,
        /// Price again only calls from this time on
        #[arg(long, value_parser = time, value_name = "TIME")]
        since: Option<DateTime<Utc>>,
    },
    /// Update the price data, or show a model's rates
    #[command(
        subcommand,
        after_help = "Examples:\n  runlake prices update\n  runlake prices show gpt-5"
    )]
    Prices(Prices),
    /// Fill `embeddings` from an OpenAI-compatible server (key from RUNLAKE_EMBED_API_KEY)
    #[command(
        after_help = "Example:\n  runlake embed --endpoint http://127.0.0.1:8080/v1 --model all-MiniLM-L6-v2"
    )]
    Embed(Embed),
    /// List the documents nearest in meaning to a text
    #[command(
        after_help = "Example:\n  runlake search \"refund that failed\" --endpoint http://127.0.0.1:8080/v1"
    )]
    Search {
        /// What to look for
        text: String,
        /// The embedding server's base URL, ending in /v1
        #[arg(long, env = "RUNLAKE_EMBED_ENDPOINT", value_name = "URL")]
        endpoint: String,
        /// The model, if the store has embeddings of several
        #[arg(long, value_name = "NAME")]
        model: Option<String>,
        /// How many documents to list
        #[arg(long, default_value_t = 10, value_name = "N")]
        limit: u32,
    },
    /// Remove documents, and all that was derived from them, for good
    #[command(after_help = "Example:\n  runlake erase --where \"labels->>'tenant' = 'acme'\" --yes", group = clap::ArgGroup::new("which").required(true))]
    Erase {
        /// Erase the documents of this key
        #[arg(long, group = "which")]
        key: Option<String>,
        /// Erase the documents for which this SQL condition holds
        #[arg(long = "where", group = "which", value_name = "SQL")]
        condition: Option<String>,
        /// Remove only their text and labels, so that past totals stay
        #[arg(long)]
        keep_usage: bool,
        /// Do it; without this, only show what would go
        #[arg(long)]
        yes: bool,
    },
    /// Remove old prompts, replies and tool text, or stored credentials; totals stay
    #[command(after_help = "Examples:\n  runlake prune --older-than 30d --yes\n  runlake prune --credentials --yes", group = clap::ArgGroup::new("what").required(true))]
    Prune {
        /// Remove the text of records older than this, such as 30d, 12h or 2026-07-01
        #[arg(long, group = "what", value_parser = age, value_name = "AGE")]
        older_than: Option<DateTime<Utc>>,
        /// Apply today's credential rules to the stored records
        #[arg(long, group = "what")]
        credentials: bool,
        /// Do it; without this, only show what would go
        #[arg(long)]
        yes: bool,
    },
    /// Merge small files and remove dead ones now
    #[command(after_help = "Example:\n  runlake compact")]
    Compact,
    /// Check the log, checksums, index and totals
    #[command(after_help = "Example:\n  runlake verify --store /backup/runlake")]
    Verify,
    /// Run parts of queries for `sql --workers` (shared secret from RUNLAKE_CLUSTER_TOKEN)
    #[cfg(feature = "cluster")]
    #[command(
        after_help = "Example:\n  RUNLAKE_CLUSTER_TOKEN=secret runlake worker --store s3://bucket/lake"
    )]
    Worker {
        /// Where to listen; any address but loopback needs TLS
        #[arg(long, default_value = "127.0.0.1:7433", value_parser = address, value_name = "ADDR")]
        listen: SocketAddr,
        #[command(flatten)]
        tls: Certificate,
        /// A PEM file with the authority that signed the other workers' certificates
        #[arg(long, env = "RUNLAKE_CLUSTER_CA", value_name = "FILE")]
        tls_ca: Option<PathBuf>,
    },
    /// Describe every table and column
    #[command(after_help = "Example:\n  runlake tables | less")]
    Tables,
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(runlake completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Subcommand)]
pub(super) enum Prices {
    /// Keep newer price data with the store, and price the calls that had no price
    #[command(after_help = "Example:\n  runlake prices update https://mirror.example/data.json")]
    Update {
        /// Data in the format of genai-prices; by default the file that Pydantic publishes
        #[arg(value_name = "URL|FILE")]
        source: Option<String>,
        /// How long the download may take
        #[arg(long, default_value_t = 60, value_name = "SECONDS")]
        timeout: u64,
    },
    /// Print the rates that apply to a model, with their dates and source
    #[command(after_help = "Example:\n  runlake prices show claude-sonnet-4-5")]
    Show {
        /// The model, as records spell it
        model: String,
        /// The host that serves it; by default the one that its name implies
        #[arg(long, value_name = "NAME")]
        provider: Option<String>,
    },
}

#[derive(Args)]
pub(super) struct Ingest {
    /// Files, folders, s3:// URLs, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    pub(super) paths: Vec<PathBuf>,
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
}

#[derive(Args)]
pub(super) struct Filter {
    /// Only this key
    #[arg(long)]
    pub(super) key: Option<String>,
    /// Only from this time on, such as 2026, 2026-07, 2026-07-20, today, this-month, last-month or 30d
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
    /// Any mix of hour, day, week, month, model, provider, key, run, format and label names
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
        UsageOptions {
            by: by.into_iter().collect(),
            range: self
                .filter
                .range(crate::usage::time_zone(Some(&self.tz)).unwrap_or_default()),
            key: self.filter.key,
            time_zone: Some(self.tz),
        }
    }
}

#[derive(Args)]
pub(super) struct Sql {
    /// The query; with none, it is read from standard input or a prompt
    #[arg(allow_hyphen_values = true, value_parser = query)]
    pub(super) query: Option<String>,
    /// Read the query from a file
    #[arg(short, long, conflicts_with = "query")]
    pub(super) file: Option<PathBuf>,
    /// Write the result to a .parquet, .arrow, .csv, .json or .jsonl file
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
    /// Replace what was exported with other options or from another store
    #[arg(long)]
    pub(super) replace: bool,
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
    #[arg(long, value_delimiter = ',', value_name = "ADDRS", conflicts_with = "from", hide = !cfg!(feature = "cluster"))]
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
