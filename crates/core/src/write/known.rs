//! Leaving out known documents before the work of reading and compressing them is done.
//!
//! This only saves work. The commit has the last word, and redoes any chunk that still holds one. It cannot where no
//! documents are kept, so there the jobs ask in [turn](Turn), and every id is remembered.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Condvar, Mutex};

use foldhash::{HashMap, HashSet};
use runlake_formats::id::Id;
use runlake_store::schema::Table;
use runlake_store::sync::lock;
use runlake_store::{Result, View};

use super::latest::Latest;

/// How many of the latest ids are remembered, at least.
const RECENT: usize = 200_000;
/// After this many jobs in a row with nothing known, the store is no longer asked.
const PATIENCE: u32 = 2;

/// What the store says of a document.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Standing {
    New,
    Known,
    Erased,
}

pub(crate) fn standings(view: &View, ids: &[Id]) -> Result<Vec<Standing>> {
    let known = view.present(Table::Documents, ids.iter().copied())?;
    let erased = view.present(Table::Tombstones, ids.iter().copied())?;
    Ok(ids
        .iter()
        .map(|id| {
            if erased.contains(id) {
                Standing::Erased
            } else if known.contains(id) {
                Standing::Known
            } else {
                Standing::New
            }
        })
        .collect())
}

#[derive(Default)]
pub(crate) struct Known {
    /// For how many more jobs with nothing known the store is asked.
    patience: AtomicU32,
    /// The first job that each recent id came in; the newer generation first.
    recent: Mutex<[HashMap<Id, u32>; 2]>,
    /// The job whose turn it is.
    turn: Mutex<u32>,
    turn_ended: Condvar,
    /// The ids of all the jobs that have had a turn.
    all: Mutex<HashSet<Id>>,
}

/// A job's turn to ask, which ends when it is dropped. Every job must have one, or none.
pub(crate) struct Turn<'k> {
    known: &'k Known,
    job: u32,
}

impl Turn<'_> {
    /// Unlike [`Known::standings`], it misses no repeat.
    pub(crate) fn standings(&self, latest: &Latest, ids: &[Id]) -> Result<Vec<Standing>> {
        let mut standings = latest.ask(|view| standings(view, ids))?;
        self.wait();
        let mut all = lock(&self.known.all);
        for (id, standing) in ids.iter().zip(&mut standings) {
            if *standing == Standing::New && !all.insert(*id) {
                *standing = Standing::Known;
            }
        }
        Ok(standings)
    }

    /// Until all earlier jobs have had theirs.
    fn wait(&self) {
        let Known {
            turn, turn_ended, ..
        } = self.known;
        drop(turn_ended.wait_while(lock(turn), |turn| *turn < self.job));
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.wait();
        *lock(&self.known.turn) += 1;
        self.known.turn_ended.notify_all();
    }
}

impl Known {
    pub(crate) fn ask_again(&self) {
        self.patience.store(PATIENCE, Relaxed);
    }

    pub(crate) fn turn(&self, job: u32) -> Turn<'_> {
        Turn { known: self, job }
    }

    /// For jobs that are numbered from 0 again.
    pub(crate) fn start_over(&self) {
        *lock(&self.recent) = Default::default();
        *lock(&self.turn) = 0;
        self.ask_again();
    }

    pub(crate) fn standings(&self, latest: &Latest, job: u32, ids: &[Id]) -> Result<Vec<Standing>> {
        let mut standings = vec![Standing::New; ids.len()];
        if let patience @ 1.. = self.patience.load(Relaxed) {
            standings = latest.ask(|view| self::standings(view, ids))?;
            let is_all_new = standings.iter().all(|standing| *standing == Standing::New);
            self.patience
                .store(if is_all_new { patience - 1 } else { PATIENCE }, Relaxed);
        }
        let [newer, older] = &mut *lock(&self.recent);
        if newer.len() >= RECENT {
            std::mem::swap(newer, older);
            newer.clear();
        }
        for (id, standing) in ids
            .iter()
            .zip(&mut standings)
            .filter(|(_, standing)| **standing == Standing::New)
        {
            // Only a job that commits no later than this one can be relied on to bring the document.
            if newer
                .insert(*id, job)
                .or_else(|| older.get(id).copied())
                .is_some_and(|first| first <= job)
            {
                *standing = Standing::Known;
            }
        }
        Ok(standings)
    }
}
