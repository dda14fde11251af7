//! Leaving tidily when the command is interrupted.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use runlake_store::storage::Local;

use super::console::note;
use crate::CancellationToken;

pub(super) struct Signals {
    /// The first signal only cancels `stop`, and the command ends by itself.
    winds_down: bool,
    pub(super) stop: CancellationToken,
    /// The folder that the command exports to.
    export: Option<PathBuf>,
    /// The exit status that the first signal stands for.
    status: OnceLock<i32>,
}

impl Signals {
    pub(super) fn watch(on_ctrl_c: bool, winds_down: bool, export: Option<PathBuf>) -> Arc<Self> {
        let signals = Arc::new(Self {
            winds_down,
            export,
            stop: CancellationToken::new(),
            status: OnceLock::new(),
        });
        listen(&signals, on_ctrl_c);
        signals
    }

    /// A commit is all or nothing and temporary files have no names, so only an export has anything to tidy up.
    fn hear(&self, status: i32) {
        if self.winds_down && self.status.set(status).is_ok() {
            return self.stop.cancel();
        }
        if let Some(folder) = &self.export {
            Local::new(folder.clone()).remove_own_scratch_files().ok();
            note("interrupted; run the export again before you load its folder");
        } else {
            note("interrupted; the store is intact, with all that was committed");
        }
        std::process::exit(status)
    }

    /// For a command that wound down before its work was done.
    pub(super) fn leave_if_stopped(&self) {
        if let Some(status) = self.status.get() {
            note("interrupted; the store is intact, with all that was read");
            std::process::exit(*status)
        }
    }
}

/// False under `nohup`, which has the process ignore the signal. Only Linux shows that; `nohup` also takes the terminal away.
#[cfg(unix)]
fn ends_at_hangup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status
        .lines()
        .find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.map_or_else(
        || std::io::IsTerminal::is_terminal(&std::io::stderr()),
        |signals| signals & 1 == 0,
    )
}

#[cfg(unix)]
fn listen(signals: &Arc<Signals>, on_ctrl_c: bool) {
    use tokio::signal::unix::{SignalKind, signal};
    const SIGXFSZ: i32 = 25;
    // With this caught, a file size limit is an error like a full disk, not a crash.
    signal(SignalKind::from_raw(SIGXFSZ)).ok();
    let mut kinds = vec![SignalKind::terminate(), SignalKind::quit()];
    if ends_at_hangup() {
        kinds.push(SignalKind::hangup());
    }
    if on_ctrl_c {
        kinds.push(SignalKind::interrupt());
    }
    for kind in kinds {
        let Ok(mut heard) = signal(kind) else {
            continue;
        };
        let signals = signals.clone();
        tokio::spawn(async move {
            while heard.recv().await.is_some() {
                signals.hear(128 + kind.as_raw_value());
            }
        });
    }
}

#[cfg(not(unix))]
fn listen(signals: &Arc<Signals>, on_ctrl_c: bool) {
    let signals = signals.clone();
    tokio::spawn(async move {
        while on_ctrl_c && tokio::signal::ctrl_c().await.is_ok() {
            signals.hear(130);
        }
    });
}
