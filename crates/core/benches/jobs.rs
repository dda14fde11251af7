//! Times the jobs that read JSON, with no SQL engine to build. `CONTRIBUTING.md` says how to use it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use runlake_core::ops::export::{DirectExport, Export, ExportOptions};
use runlake_core::ops::ingest::{self, IngestOptions};
use runlake_core::ops::usage::{UsageOptions, usage_from_inputs};
use runlake_core::source::discover;
use runlake_store::schema::Table;
use runlake_store::storage::Local;
use runlake_store::{Error, Result, Sizes, Store};

/// The command has the same one, and it changes the times.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROUNDS: usize = 5;

/// Reads the paths, writes whatever it writes to an empty folder, and returns the number of calls that it found.
type Job = fn(&[PathBuf], &Path) -> Result<i64>;

const JOBS: [(&str, Job); 3] = [
    ("usage", usage),
    ("ingest", ingest),
    ("export", export_tables),
];

/// As `usage --from`.
fn usage(paths: &[PathBuf], _folder: &Path) -> Result<i64> {
    let store = Store::temporary(Sizes::default())?;
    let options = UsageOptions::default().with_by(["day", "model"]);
    let (_, summary) = usage_from_inputs(
        &store,
        discover(paths)?,
        &IngestOptions::default(),
        &options,
    )?;
    Ok(summary.calls)
}

/// As `ingest` into a new store.
fn ingest(paths: &[PathBuf], folder: &Path) -> Result<i64> {
    let store = Store::at(Arc::new(Local::new(folder.into())));
    store.create()?;
    let options = IngestOptions::default();
    Ok(ingest::ingest(&store, discover(paths)?, &options, None)?.calls)
}

/// As `export documents usage --from`.
fn export_tables(paths: &[PathBuf], folder: &Path) -> Result<i64> {
    let store = Store::temporary(Sizes::default())?;
    let options = ExportOptions::default().with_tables(["documents", "usage"]);
    let direct = DirectExport::begin(&store.view()?, folder, &options)?;
    let (summary, files) = ingest::build(
        &store,
        discover(paths)?,
        &IngestOptions::default(),
        ingest::needs_of(&[Table::Documents]),
        direct,
    )?;
    let runtime = tokio::runtime::Runtime::new().map_err(Error::unavailable)?;
    let files = Some(Arc::new(files));
    runtime.block_on(Export::new(folder, &options, files)?.attempt(store.view()?, None))?;
    Ok(summary.calls)
}

fn time(name: &str, job: Job, paths: &[PathBuf]) -> Result<()> {
    let mut seconds = Vec::new();
    let mut calls = 0;
    for _ in 0..ROUNDS {
        let folder = tempfile::tempdir().map_err(Error::unavailable)?;
        let start = Instant::now();
        calls = job(paths, folder.path())?;
        seconds.push(start.elapsed().as_secs_f64());
    }
    seconds.sort_by(f64::total_cmp);
    let [fastest, median, slowest] = [seconds[0], seconds[ROUNDS / 2], seconds[ROUNDS - 1]];
    println!("{name:6}  median {median:.3} s  ({fastest:.3} to {slowest:.3})  {calls} calls");
    Ok(())
}

fn main() -> Result<()> {
    // Cargo adds `--bench`.
    let arguments = std::env::args()
        .skip(1)
        .filter(|argument| argument != "--bench");
    let is_job = |argument: &String| JOBS.iter().any(|(name, _)| name == argument);
    let (chosen, paths): (Vec<String>, Vec<String>) = arguments.partition(is_job);
    if paths.is_empty() {
        eprintln!(
            "usage: cargo bench -p runlake-core --bench jobs -- [usage] [ingest] [export] ABSOLUTE_PATH..."
        );
        return Ok(());
    }
    let paths = Vec::from_iter(paths.into_iter().map(PathBuf::from));
    for (name, job) in JOBS {
        if chosen.is_empty() || chosen.iter().any(|chosen| chosen == name) {
            time(name, job, &paths)?;
        }
    }
    Ok(())
}
