//! Finding the records that were seen before, so that the readers get only new ones.
//!
//! A document is known if the store has it, or if an earlier task of this ingest brought it and is not committed yet.
//! The workers ask in [turn](Turn), so the first of several copies is always the one that counts.
//!
//! Where only calls are needed, no worker asks: `resolve::held` finds the repeats once all records are read.

use std::sync::{Condvar, Mutex};

use foldhash::HashSet;
use runlake_formats::id::Id;
use runlake_store::schema::Table;
use runlake_store::sync::lock;
use runlake_store::{Result, View};

use super::latest::Latest;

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
    /// The new documents of the tasks that have had their turn, until the store has them.
    uncommitted: Mutex<HashSet<Id>>,
    /// The task whose turn it is.
    turn: Mutex<u32>,
    turn_ended: Condvar,
}

impl Known {
    /// Every task must take its turn.
    pub(crate) fn turn(&self, task: u32) -> Turn<'_> {
        Turn { known: self, task }
    }

    /// For tasks that are numbered from 0 again.
    pub(crate) fn start_over(&self) {
        *lock(&self.turn) = 0;
    }

    /// Lets go of `ids`, which every view from now on has.
    pub(crate) fn forget(&self, ids: &[Id]) {
        let mut uncommitted = lock(&self.uncommitted);
        for id in ids {
            uncommitted.remove(id);
        }
    }
}

/// A task's turn to ask, which ends when it is dropped.
pub(crate) struct Turn<'k> {
    known: &'k Known,
    task: u32,
}

impl Turn<'_> {
    pub(crate) fn standings(&self, latest: &Latest, ids: &[Id]) -> Result<Vec<Standing>> {
        // The store is asked before the turn, side by side with other tasks.
        let asked = latest.view()?.state.version;
        let mut standings = latest.ask(|view| standings(view, ids))?;
        self.wait();
        let mut uncommitted = lock(&self.known.uncommitted);
        if latest.view()?.state.version != asked {
            standings = latest.ask(|view| self::standings(view, ids))?;
        }
        for (id, standing) in ids.iter().zip(&mut standings) {
            if *standing == Standing::New && !uncommitted.insert(*id) {
                *standing = Standing::Known;
            }
        }
        Ok(standings)
    }

    /// Until all earlier tasks have had theirs.
    fn wait(&self) {
        let Known {
            turn, turn_ended, ..
        } = self.known;
        drop(turn_ended.wait_while(lock(turn), |turn| *turn < self.task));
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.wait();
        *lock(&self.known.turn) += 1;
        self.known.turn_ended.notify_all();
    }
}
