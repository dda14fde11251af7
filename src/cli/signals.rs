//! Leaving tidily when the command is interrupted.

use std::sync::{Arc, Mutex};

use runlake_core::sync::lock;
use tempfile::TempDir;

use super::console::note;

/// The folder that holds a command's temporary files, so that a signal can remove them all.
pub(super) struct Scratch(Mutex<Option<TempDir>>);

impl Scratch {
    /// Makes the folder, and sends the process's temporary files there from now on. Where that
    /// fails no such file can be made either, and a command that needs none still works.
    pub(super) fn new() -> Self {
        let folder = runlake_core::storage::temporary_folder().ok();
        Self(Mutex::new(folder.filter(|folder| {
            tempfile::env::override_temp_dir(folder.path()).is_ok()
        })))
    }

    pub(super) fn remove(&self) {
        let Some(folder) = lock(&self.0).take() else {
            return;
        };
        // Workers may still be adding files to it.
        for _ in 0..100 {
            if std::fs::remove_dir_all(folder.path()).is_ok() {
                return;
            }
        }
    }
}

/// A commit is all or nothing, so an interrupted command need only say so and remove its temporary files.
fn leave(scratch: &Scratch, status: i32) {
    scratch.remove();
    note("interrupted; the store is intact, with all that was committed");
    std::process::exit(status)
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
pub(super) fn watch(scratch: &Arc<Scratch>, on_ctrl_c: bool) {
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
        let Ok(mut signals) = signal(kind) else {
            continue;
        };
        let scratch = scratch.clone();
        tokio::spawn(async move {
            if signals.recv().await.is_some() {
                leave(&scratch, 128 + kind.as_raw_value());
            }
        });
    }
}

#[cfg(not(unix))]
pub(super) fn watch(scratch: &Arc<Scratch>, on_ctrl_c: bool) {
    let scratch = scratch.clone();
    tokio::spawn(async move {
        if on_ctrl_c && tokio::signal::ctrl_c().await.is_ok() {
            leave(&scratch, 130);
        }
    });
}
