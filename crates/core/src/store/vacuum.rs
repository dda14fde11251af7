//! Removing the files and log entries that no reader needs.
//!
//! The *horizon* is the oldest commit that may still be read: on a local disk the oldest that a
//! reader has locked, on S3 the one that was the latest an hour ago. A data file names the commit
//! that it was written for, so one from before the horizon that is not live there is dead for good,
//! whether it was replaced or its writer crashed.

use bytes::Bytes;
use foldhash::HashSet;

use super::log::{self, CLEARED, KEPT_EMPTY, Slot, entry_name};
use super::sealed::{self, Name};
use super::{State, Store};
use crate::Result;
use crate::storage::{Local, Lock, MARKER};
use crate::time::Time;

const GRACE_MICROS: i64 = 3_600_000_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Sweep {
    /// Where listing files costs requests, only once the horizon has passed another base.
    IfDue,
    Unneeded,
    /// Everything but the latest commit, whoever is reading.
    Everything,
}

impl Store {
    /// Deletes all that may still hold what was erased or pruned, whoever is reading it.
    pub(crate) fn forget_the_past(&self) -> Result<()> {
        self.vacuum(Sweep::Everything)?;
        if self.storage().is_local() {
            // Typed queries may quote it.
            self.storage().delete(super::HISTORY)?;
        }
        Ok(())
    }

    /// Returns how many data files went.
    pub(crate) fn vacuum(&self, sweep: Sweep) -> Result<u64> {
        let storage = self.storage();
        let writing = storage.lock(MARKER, Lock::Exclusive);
        let cleared = match log::cleared(storage)? {
            Some(first) if matches!(log::read(storage, first)?, Slot::Filled(entry) if entry.base) => {
                first
            }
            _ => log::unbroken_from(log::versions(storage)?),
        };
        let mut horizon = if sweep == Sweep::Everything {
            self.latest()?
        } else {
            State::before(cleared)
        };
        let mut at_latest = true;
        loop {
            let next = match log::read(storage, horizon.version + 1)? {
                Slot::Free => break,
                Slot::Emptied => None,
                Slot::Filled(entry) => Some(*entry),
            };
            let in_use = match writing {
                Some(_) => {
                    horizon.base != 0
                        && storage
                            .lock(&entry_name(horizon.version), Lock::Try)
                            .is_none()
                }
                None => {
                    horizon.base != 0
                        && next
                            .as_ref()
                            .is_some_and(|next| next.time.0 > Time::now().0 - GRACE_MICROS)
                }
            };
            if in_use && sweep != Sweep::Everything {
                at_latest = false;
                break;
            }
            horizon.apply(next);
        }
        if horizon.base == 0
            || (sweep == Sweep::IfDue && !storage.is_local() && horizon.base == cleared)
        {
            return Ok(0);
        }

        let live: HashSet<&str> = horizon
            .files
            .iter()
            .map(|file| file.name.as_str())
            .collect();
        // With the lock held nobody is preparing a commit, so files for the next one are left-overs too.
        let newest = horizon.version
            + u64::from(
                writing.is_some()
                    && at_latest
                    && matches!(log::read(storage, horizon.version + 1)?, Slot::Free),
            );
        let mut removed = 0;
        for (name, _) in storage.list(sealed::FOLDER)? {
            if !live.contains(name.as_str())
                && Name::parse(&name).is_some_and(|name| name.version <= newest)
            {
                storage.delete(&format!("{}/{name}", sealed::FOLDER))?;
                removed += 1;
            }
        }
        if horizon.base != cleared {
            storage.replace(CLEARED, format!("{}\n", horizon.base).into(), false)?;
        }
        if horizon.base != cleared || sweep != Sweep::IfDue {
            self.clear_log(horizon.base, writing.is_some())?;
        }
        if sweep != Sweep::IfDue {
            storage.settle(sealed::FOLDER)?;
            storage.settle(log::FOLDER)?;
        }
        tracing::debug!(removed, "removed dead files");
        Ok(removed)
    }

    /// Empties or deletes the entries before `base`. `is_alone` if no other writer is at work.
    fn clear_log(&self, base: u64, is_alone: bool) -> Result<()> {
        let storage = self.storage();
        let mut listed = storage.list(log::FOLDER)?;
        listed.sort_unstable();
        for (name, size) in listed {
            let path = format!("{}/{name}", log::FOLDER);
            match name
                .strip_suffix(".json")
                .and_then(|version| version.parse::<u64>().ok())
            {
                Some(version) if version.saturating_add(KEPT_EMPTY) < base => {
                    storage.delete(&path)?
                }
                Some(version) if version < base && size > 0 => {
                    storage.replace(&path, Bytes::new(), false)?
                }
                None if is_alone && Local::is_scratch(&name) => storage.delete(&path)?,
                _ => {}
            }
        }
        Ok(())
    }
}
