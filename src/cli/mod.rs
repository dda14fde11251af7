//! The command line: it turns arguments into library calls, and results into text and an exit status.

mod annotate;
mod args;
mod commands;
mod console;
mod costs;
mod dataset;
mod export;
mod flags;
mod intake;
mod labels;
mod local;
mod notes;
mod prices;
mod prompt;
mod removal;
mod runs;
mod show;
mod signals;
mod sql;
mod summaries;
mod usage;
mod values;

use std::ffi::OsString;
use std::io::IsTerminal;

use clap::Parser;
pub use runlake_core::time_zone::time_zone;
pub use runlake_sql::query::STACK_BYTES;

use self::args::{Cli, Command};
use self::console::{Console, note};

/// The exit statuses, from best to worst. Wrong arguments, 2, are clap's to report.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Status {
    Done,
    SomeRejected,
    OverBudget,
    Failed,
}

/// Runs the command of a command line, and returns its exit status.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let cli = Cli::parse_from(arguments);
    console::show_events();
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_stack_size(STACK_BYTES)
        .build();
    let thread = runtime.and_then(|runtime| {
        std::thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn(move || runtime.block_on(run(cli)))
    });
    match thread
        .inspect_err(|error| note(format_args!("error: cannot start: {error}")))
        .map(|thread| thread.join())
    {
        Ok(Ok(Status::Done)) => 0,
        Ok(Ok(Status::SomeRejected)) => 3,
        Ok(Ok(Status::OverBudget)) => 4,
        _ => 1,
    }
}

async fn run(cli: Cli) -> Status {
    let is_prompt = matches!(&cli.command, Command::Sql(sql) if sql.query.is_none() && sql.file.is_none())
        && std::io::stdin().is_terminal();
    let runs_until_stopped = matches!(
        &cli.command,
        Command::Receive(_)
            | Command::Ingest(args::Ingest { watch: true, .. })
            | Command::Export(args::Export { watch: true, .. })
    );
    // What was read from a pipe cannot be read again.
    let reads_a_pipe = matches!(&cli.command, Command::Ingest(ingest) if ingest.paths.iter().any(|path| is_pipe(path)));
    let export = match &cli.command {
        Command::Export(export) => Some(export.out.clone()),
        _ => None,
    };
    let signals = signals::Signals::watch(!is_prompt, runs_until_stopped || reads_a_pipe, export);
    let console = Console::new(cli.format);
    let mut context = commands::Context {
        location: cli.store,
        memory_limit: cli.memory_limit,
        console,
        status: Status::Done,
        stop: signals.stop.clone(),
    };
    let outcome = context.run(cli.command).await;
    if outcome.is_ok() && !runs_until_stopped {
        signals.leave_if_stopped();
    }
    match outcome {
        Ok(()) => context.status,
        // A reader that has seen enough, such as `head`, is no failure.
        Err(_) if context.console.closed => context.status,
        Err(error) => {
            note(format_args!("error: {error}"));
            Status::Failed
        }
    }
}

fn is_pipe(path: &std::path::Path) -> bool {
    path == "-"
        || path
            .metadata()
            .is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}
