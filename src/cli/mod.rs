//! The command line: it turns arguments into library calls, and results into text and an exit status.

mod args;
mod commands;
mod console;
mod prompt;
mod summaries;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};

use args::{Cli, Command};
use clap::Parser;
use console::{Console, note};

/// Planning a long query recurses deeply.
const STACK_BYTES: usize = 64 << 20;

/// The exit statuses, from best to worst. Wrong arguments, 2, are clap's to report.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Status {
    Done,
    SomeRejected,
    Failed,
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build();
    let thread = runtime.and_then(|runtime| {
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || runtime.block_on(run(cli)))
    });
    match thread.inspect_err(|error| note(format_args!("error: cannot start: {error}"))).map(|thread| thread.join()) {
        Ok(Ok(Status::Done)) => ExitCode::SUCCESS,
        Ok(Ok(Status::SomeRejected)) => ExitCode::from(3),
        _ => ExitCode::FAILURE,
    }
}

async fn run(cli: Cli) -> Status {
    let scratch = Arc::new(OnceLock::new());
    let is_prompt = matches!(&cli.command, Command::Sql(sql) if sql.query.is_none() && sql.file.is_none())
        && std::io::stdin().is_terminal();
    watch_signals(scratch.clone(), !is_prompt);
    let console = Console::new(cli.format);
    let mut context = commands::Context {
        location: cli.store,
        memory_limit: cli.memory_limit,
        console,
        scratch,
        status: Status::Done,
    };
    match context.run(cli.command).await {
        Ok(()) => context.status,
        // A reader that has seen enough, such as `head`, is no failure.
        Err(_) if context.console.closed => context.status,
        Err(error) => {
            note(format_args!("error: {error}"));
            Status::Failed
        }
    }
}

/// A commit is all or nothing, so an interrupted command need only say so and remove its `scratch` store.
fn watch_signals(scratch: Arc<OnceLock<PathBuf>>, on_ctrl_c: bool) {
    let leave = move |status: i32| {
        // Workers may still be adding files to it.
        scratch.get().map(|folder| (0..100).find(|_| std::fs::remove_dir_all(folder).is_ok()));
        note("interrupted; the store is intact, with all that was committed");
        std::process::exit(status)
    };
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        // With SIGXFSZ caught, a file size limit is an error like a full disk, not a crash.
        signal(SignalKind::from_raw(25)).ok();
        for kind in [SignalKind::terminate()].into_iter().chain(on_ctrl_c.then(SignalKind::interrupt)) {
            if let (Ok(mut signals), leave) = (signal(kind), leave.clone()) {
                tokio::spawn(async move { signals.recv().await.map(|()| leave(128 + kind.as_raw_value())) });
            }
        }
    }
    #[cfg(not(unix))]
    tokio::spawn(async move { (on_ctrl_c && tokio::signal::ctrl_c().await.is_ok()).then(|| leave(130)) });
}
