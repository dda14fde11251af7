//! Every command, from which the help and the completions follow.

use std::net::SocketAddr;
use std::path::PathBuf;

use chrono::{DateTime, NaiveDate, Utc};
use clap::{Parser, Subcommand};

pub(super) use super::flags::*;
use super::values::{address, age, bytes, time};
use crate::output::TextFormat;

pub(super) const STORE_VARIABLE: &str = "RUNLAKE_STORE";
pub(super) const DEFAULT_STORE: &str = ".runlake";

/// Turns the JSON that AI agents leave behind into tables: token usage, cost, runs, messages and tool calls.
#[derive(Parser)]
#[command(
    name = "runlake",
    version,
    max_term_width = 110,
    after_help = "\
Examples:
  runlake usage --local                           what your coding agents have cost
  runlake usage logs --by day,model               a cost table, keeping nothing
  runlake ingest logs && runlake export --out bi  keep the records, then write Parquet

Exit status: 0 done, 1 failed, 2 wrong arguments, 3 some records were rejected, 4 not within the budget."
)]
pub(super) struct Cli {
    /// The store: a folder, or an s3://, gs:// or az:// URL
    #[arg(
        long,
        global = true,
        env = STORE_VARIABLE,
        default_value = DEFAULT_STORE,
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
    /// Add the records of files, folders, exports or standard input to the store
    #[command(after_help = "Example:\n  runlake ingest logs/ more.jsonl.gz --label team=search")]
    Ingest(Ingest),
    /// Store what is sent as OTLP, or as JSON to /v1/records (bearer token from RUNLAKE_RECEIVE_TOKEN)
    #[command(after_help = "Example:\n  runlake receive --label env=prod --no-text")]
    Receive(Receive),
    /// Print the token and cost table
    #[command(
        alias = "cost",
        after_help = "Examples:\n  runlake usage --by team,model --since last-month --until this-month --tz Europe/Berlin -o cost.xlsx\n  runlake usage --by team --since this-month --compare --budget 500"
    )]
    Usage(Usage),
    /// Say what the dollars of a run or a range bought, and what would have saved most
    #[command(
        after_help = "Examples:\n  runlake explain 4274a3eb\n  runlake explain --since 2026-07-20 --until 2026-07-21 --where \"labels->>'team' = 'search'\""
    )]
    Explain(Explain),
    /// Set providers' bills beside the calls, by day and model, and say why they differ
    #[command(
        after_help = "Example:\n  runlake reconcile anthropic-july.csv openai-page-1.json openai-page-2.json"
    )]
    Reconcile(Reconcile),
    /// List runs, the latest or the dearest first
    #[command(after_help = "Example:\n  runlake runs --dearest --since last-week")]
    Runs(Runs),
    /// Print one run as a conversation, with its tool calls, sub-agents and costs
    #[command(after_help = "Example:\n  runlake show 4274a3eb --full")]
    Show {
        /// The run's id, or any unique start of it
        run: String,
        /// Cut no long text
        #[arg(long)]
        full: bool,
        #[command(flatten)]
        from: From,
    },
    /// Give labels to stored records, or keep a map of labels for old and future ones
    #[command(
        after_help = "Examples:\n  runlake label --map teams.csv\n  runlake label team=search --where \"labels->>'team' = 'serach'\""
    )]
    Label(Label),
    /// Run read-only SQL, or open a prompt
    #[command(
        alias = "query",
        after_help = format!("Examples:\n  runlake sql \"SELECT model, sum(cost_usd) FROM usage GROUP BY 1\"\n  runlake sql failed_runs -o failed.parquet\n\nQueries by name: {}", crate::queries::names().join(", "))
    )]
    Sql(Sql),
    /// Make a folder of Parquet equal to the tables, rewriting only what changed
    #[command(after_help = "Example:\n  runlake export usage runs --out warehouse --partition day")]
    Export(Export),
    /// Write runs as whole conversations, one a line, for evaluation or fine-tuning
    #[command(
        after_help = "Example:\n  runlake dataset --as openai --where \"outcome = 'completed'\" -o train.jsonl"
    )]
    Dataset(Dataset),
    /// Have a model answer a question about each run, or load such answers (key from RUNLAKE_ANNOTATE_API_KEY)
    #[command(
        after_help = "Examples:\n  runlake annotate task --endpoint http://127.0.0.1:8080/v1 --model qwen3 --prompt task.txt --choices fix,feature,other\n  runlake annotate verdict --values reviewed.csv --choices good,bad"
    )]
    Annotate(Annotate),
    /// Make a new store from an export, with its settings, erasures and costs
    #[command(after_help = "Example:\n  runlake restore backup --store restored")]
    Restore {
        /// The folder or URL of an export that has documents
        export: PathBuf,
    },
    /// Print one record as it arrived
    #[command(after_help = "Example:\n  runlake get 5d41402abc4b2a76b9719d91")]
    Get {
        /// The record's doc_id
        doc_id: String,
    },
    /// Write one offline page of what changed, with costs, tokens and failures
    #[command(
        after_help = "Example:\n  runlake report -o july.html --since 2026-07 --until 2026-08"
    )]
    Report(Report),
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
        /// Erase the documents that had been erased from the store of this export
        #[arg(long, group = "which", value_name = "EXPORT")]
        erased_in: Option<PathBuf>,
        /// Remove only their text and labels, so that past totals stay
        #[arg(long)]
        keep_usage: bool,
        /// Do it; without this, only show what would go
        #[arg(long)]
        yes: bool,
    },
    /// Remove prompts, replies and tool text, or stored credentials; totals stay
    #[command(after_help = "Examples:\n  runlake prune --older-than 30d --yes\n  runlake prune --credentials --yes", group = clap::ArgGroup::new("what").required(true))]
    Prune {
        /// Remove the text of records older than this, such as 30d, 12h or 2026-07-01
        #[arg(long, group = "what", value_parser = age, value_name = "AGE")]
        older_than: Option<DateTime<Utc>>,
        /// Remove the text of the documents for which this SQL condition holds
        #[arg(long = "where", group = "what", value_name = "SQL")]
        condition: Option<String>,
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
        /// The day on which the data was current, such as 2026-07-20; the published file does not say
        #[arg(long, value_name = "DAY")]
        date: Option<NaiveDate>,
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
