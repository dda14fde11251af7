//! Leaving out known documents before the work of reading and compressing them is done.
//!
//! This only saves work. The commit has the last word, and redoes any chunk that still holds one.

use std::sync::Mutex;

use foldhash::HashMap;

use crate::Result;
use crate::id::Id;
use crate::schema::Table;
use crate::store::View;
use crate::sync::lock;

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
    /// The store while it is worth asking, and how many jobs in a row found nothing there.
    view: Mutex<(Option<View>, u32)>,
    /// The first job that each recent id came in; the newer generation first.
    recent: Mutex<[HashMap<Id, u32>; 2]>,
}

impl Known {
    pub(crate) fn ask(&self, view: View) {
        *lock(&self.view) = (Some(view), 0);
    }

    pub(crate) fn standings(&self, job: u32, ids: &[Id]) -> Result<Vec<Standing>> {
        let view = lock(&self.view).0.clone();
        let mut standings = view.as_ref().map_or_else(
            || Ok(vec![Standing::New; ids.len()]),
            |view| standings(view, ids),
        )?;
        if view.is_some() {
            let (view, misses) = &mut *lock(&self.view);
            *misses = if standings.iter().all(|standing| *standing == Standing::New) {
                *misses + 1
            } else {
                0
            };
            view.take_if(|_| *misses >= PATIENCE);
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
