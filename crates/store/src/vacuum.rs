//! Removing the files and log entries that no reader needs.
//!
//! On a local disk each reader locks the entry of its commit, so just those commits and the latest are kept. In a
//! bucket readers cannot be seen, so every commit since the one that was the latest an hour ago is kept.
//!
//! A data file names the commit that it was written for. If that is over and no kept commit has the file, it is dead
//! for good, whether it was replaced or its writer crashed.

use bytes::Bytes;
use runlake_json::time::Time;

use crate::log::{self, CLEARED, KEPT_EMPTY, Slot, entry_name};
use crate::sealed::{self, Name};
use crate::storage::{Local, Lock, MARKER};
use crate::{Result, State, Store};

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
    pub fn forget_the_past(&self) -> Result<()> {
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
        let is_alone = writing.is_some();
        let cleared = match log::cleared(storage)? {
            Some(first) if matches!(log::read(storage, first)?, Slot::Filled(entry) if entry.base) => {
                first
            }
            _ => log::unbroken_from(log::versions(storage)?),
        };
        // The horizon and every commit after it are kept, and of those before it the pinned ones.
        let horizon = if is_alone || sweep == Sweep::Everything {
            self.catch_up()?
        } else {
            self.state_an_hour_ago(cleared)?
        };
        if horizon.base == 0
            || (sweep == Sweep::IfDue && !storage.is_local() && horizon.base == cleared)
        {
            return Ok(0);
        }
        let pinned = if is_alone && sweep != Sweep::Everything {
            self.pinned_before(horizon.version)?
        } else {
            Vec::new()
        };

        let removed = self.delete_dead_files(&horizon, &pinned, is_alone)?;
        if horizon.base != cleared {
            storage.replace(CLEARED, format!("{}\n", horizon.base).into(), false)?;
        }
        // Dead files may be those of a reader that has left, whose entries can go too.
        if horizon.base != cleared || sweep != Sweep::IfDue || removed > 0 {
            self.clear_log(horizon.base, &pinned, is_alone)?;
        }
        if sweep != Sweep::IfDue {
            storage.settle(sealed::FOLDER)?;
            storage.settle(log::FOLDER)?;
        }
        tracing::debug!(removed, "removed dead files");
        Ok(removed)
    }

    /// `first` is the first entry that has not been emptied.
    fn state_an_hour_ago(&self, first: u64) -> Result<State> {
        let mut state = State::before(first);
        loop {
            match log::read(self.storage(), state.version + 1)? {
                Slot::Free => return Ok(state),
                Slot::Emptied => state.apply(None),
                Slot::Filled(next)
                    if state.base != 0 && next.time.0 > Time::now().0 - GRACE_MICROS =>
                {
                    return Ok(state);
                }
                Slot::Filled(next) => state.apply(Some(*next)),
            }
        }
    }

    /// The commits before `version` that a reader has locked.
    fn pinned_before(&self, version: u64) -> Result<Vec<State>> {
        let storage = self.storage();
        let mut pinned = Vec::new();
        for (name, size) in storage.list(log::FOLDER)? {
            if let Some(earlier) = log::version_in(&name)
                && earlier < version
                && size > 0
                && storage.lock(&entry_name(earlier), Lock::Try).is_none()
            {
                pinned.extend(State::at(storage, earlier)?);
            }
        }
        Ok(pinned)
    }

    fn delete_dead_files(&self, horizon: &State, pinned: &[State], is_alone: bool) -> Result<u64> {
        let storage = self.storage();
        let kept = pinned.iter().chain([horizon]);
        let needed: foldhash::HashSet<&str> = kept
            .flat_map(|state| state.files.iter())
            .map(|file| file.name.as_str())
            .collect();
        // With the lock held nobody is preparing a commit, so files for the next one are left-overs too.
        let mut newest = horizon.version;
        if is_alone && matches!(log::read(storage, horizon.version + 1)?, Slot::Free) {
            newest += 1;
        }
        // A reader may be merging files, which it writes for the commit after its own.
        let is_awaited = |version| pinned.iter().any(|state| state.version + 1 == version);
        let mut removed = 0;
        for (name, _) in storage.list(sealed::FOLDER)? {
            if let Some(Name { version, .. }) = Name::parse(&name)
                && version <= newest
                && !is_awaited(version)
                && !needed.contains(name.as_str())
            {
                storage.delete(&format!("{}/{name}", sealed::FOLDER))?;
                removed += 1;
            }
        }
        Ok(removed)
    }

    /// Empties or deletes the entries before `base`, except those that `pinned` are made of. `is_alone` if no other
    /// writer is at work.
    fn clear_log(&self, base: u64, pinned: &[State], is_alone: bool) -> Result<()> {
        let storage = self.storage();
        let mut listed = storage.list(log::FOLDER)?;
        listed.sort_unstable();
        for (name, size) in listed {
            let path = format!("{}/{name}", log::FOLDER);
            let Some(version) = log::version_in(&name) else {
                if is_alone && Local::is_scratch(&name) {
                    storage.delete(&path)?;
                }
                continue;
            };
            let is_made_of = |state: &State| (state.base..=state.version).contains(&version);
            if version >= base || pinned.iter().any(is_made_of) {
                continue;
            }
            // Were the entry after a pinned commit gone, an old hint could pass that commit off as the latest.
            let follows_pinned = pinned.iter().any(|state| state.version + 1 == version);
            if version.saturating_add(KEPT_EMPTY) < base && !follows_pinned {
                storage.delete(&path)?;
            } else if size > 0 {
                storage.replace(&path, Bytes::new(), false)?;
            }
        }
        Ok(())
    }
}
