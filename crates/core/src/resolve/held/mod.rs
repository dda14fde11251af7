//! Findings that wait until all records are read, where nothing but calls is needed.
//!
//! A commit keeps its sightings and facts so that later records can find them. Once all records are read, none has
//! to be found again. So no worker waits for another: each packs what it finds into a [`Parcel`]. At the end, the
//! [`repeats`] among the records are left out, and the rest is divided into shards that share no key. Each shard is
//! resolved by itself, on any core, by the code that a commit runs.

mod links;
mod parcel;
mod parted;
mod repeats;
mod shelf;

use std::mem::take;

use rayon::prelude::*;
use runlake_formats::facts::{Changes, Findings, Packing};
use runlake_formats::reader::ReadStats;
use runlake_formats::rows::Call;
use runlake_store::sync::cores;
use runlake_store::{Draft, Result, Sizes, Store, View};

use self::parcel::Rows;
pub(crate) use self::parcel::{Parcel, ParcelBuilder};
use self::repeats::{Notes, RecordIds};
use self::shelf::{Shard, Shelf};
use super::{CallsByFormat, Derivation, apply, calls};
use crate::price::Prices;
use crate::spool::Spool;

pub(crate) struct Held {
    sightings: Shelf,
    facts: Shelf,
    /// Those of each parcel.
    ids: Vec<RecordIds>,
    notes: Vec<Notes>,
    id_spool: Spool,
}

/// Sightings that are ready to be folded.
pub(crate) struct Settled {
    sightings: Shelf,
    shards: Vec<Shard>,
}

impl Held {
    pub(crate) fn new(sizes: &Sizes) -> Self {
        Self {
            sightings: Shelf::new(sizes),
            facts: Shelf::new(sizes),
            ids: Vec::new(),
            notes: Vec::new(),
            id_spool: Spool::new(sizes.held_key_bytes()),
        }
    }

    /// Parcels must come in the order of their records.
    pub(crate) fn add(&mut self, mut parcel: Parcel) -> Result<()> {
        for rows in parcel.rows {
            let shelf = if rows.layout.has_sightings() {
                &mut self.sightings
            } else {
                &mut self.facts
            };
            shelf.add(rows, Some(self.ids.len()))?;
        }
        self.id_spool.take(&mut parcel.ids.entries)?;
        self.ids.push(parcel.ids);
        self.notes.push(parcel.notes);
        Ok(())
    }

    /// Once all parcels are there, leaves out each record that repeats an earlier one, in `stats` too. Returns how
    /// many those are.
    pub(crate) fn leave_out_repeats(&mut self, stats: &mut ReadStats) -> Result<u64> {
        let repeats = repeats::find(&take(&mut self.ids))?;
        for (repeats, notes) in repeats.iter().zip(take(&mut self.notes)) {
            repeats::discount(repeats, &notes, stats);
        }
        self.sightings.leave_out(&repeats);
        self.facts.leave_out(&repeats);
        Ok(repeats.iter().map(|repeats| repeats.len() as u64).sum())
    }

    /// Resolves the facts, now that no more will come. `None` if more rows belong together than memory has room for,
    /// as in one vast trace. They then have to be [committed](Self::commit).
    pub(crate) fn settle(&mut self, view: &View) -> Result<Option<Settled>> {
        let sizes = view.files.sizes;
        let size = sizes.shard_rows();
        let most = sizes.batch_bytes / Findings::FACT_BYTES;
        let Some(shards) = self.facts.shards(size, most)? else {
            return Ok(None);
        };
        let facts = take(&mut self.facts);
        let resolve = |shard: &Shard| {
            view.files.check_cancellation()?;
            let changes = Changes::default().with(vec![facts.unpack(shard)?], view)?;
            let mut found = Findings::default();
            found.sightings = changes.sightings.into_rows().collect();
            let mut packing = Packing::default();
            packing.add(0, &mut found);
            Ok(Vec::from_iter(packing.finish().into_iter().map(Rows::new)))
        };
        // A few at a time, so that their sightings do not all lie in memory.
        for shards in shards.chunks(16 * cores()) {
            let packed: Vec<_> = shards.par_iter().map(resolve).collect::<Result<_>>()?;
            for rows in packed.into_iter().flatten() {
                self.sightings.add(rows, None)?;
            }
        }
        drop(facts);
        Ok(self.sightings.shards(size, most)?.map(|shards| Settled {
            sightings: take(&mut self.sightings),
            shards,
        }))
    }

    /// Has the temporary `store` resolve them, a batch at a time like any other findings.
    pub(crate) fn commit(&self, store: &Store, derivation: Derivation) -> Result<CallsByFormat> {
        let mut calls = CallsByFormat::default();
        let size = store.files.sizes.batch_bytes.div_ceil(Findings::FACT_BYTES);
        for shelf in [&self.sightings, &self.facts] {
            for rows in shelf.stretches(size) {
                let mut found = shelf.unpack(&rows)?;
                // Their records may not have been searched.
                found.redact();
                // A temporary store has no other writer, so there is no second attempt.
                let mut batch = vec![found];
                calls.add(store.transact(|draft| apply(draft, take(&mut batch), derivation))?);
            }
        }
        Ok(calls)
    }
}

impl Settled {
    /// Folds and prices the shards in parallel, and calls `sink` with each batch and its number. A batch has the calls
    /// of about `rows` sightings.
    pub(crate) fn for_each_priced_batch<S: Send>(
        &self,
        view: &View,
        derivation: Derivation,
        rows: usize,
        sink: impl Fn(usize, Vec<Box<Call>>) -> Result<S> + Sync,
    ) -> Result<(Vec<S>, CallsByFormat)> {
        self.price_shards(&self.shards, view, derivation, rows, sink)
    }

    fn price_shards<S: Send>(
        &self,
        shards: &[Shard],
        view: &View,
        derivation: Derivation,
        rows: usize,
        sink: impl Fn(usize, Vec<Box<Call>>) -> Result<S> + Sync,
    ) -> Result<(Vec<S>, CallsByFormat)> {
        if shards.is_empty() {
            return Ok(Default::default());
        }
        let prices = Prices::new(view, &derivation.settings.prices)?;
        let size = shards.len().div_ceil(4 * cores());
        let batch = |(number, shards): (usize, &[Shard])| {
            let mut pricer = prices.pricer();
            let mut all = Vec::new();
            for shard in shards {
                view.files.check_cancellation()?;
                let changes = Changes::default().with(vec![self.sightings.unpack(shard)?], view)?;
                for mut call in calls::fold_all(view, changes.sightings, derivation)? {
                    pricer.price(&mut call, std::iter::empty());
                    all.push(call);
                }
            }
            let mut calls = CallsByFormat::default();
            for same in all.chunk_by(|a, b| a.format == b.format) {
                calls.add([(same[0].format.clone(), same.len() as i64)]);
            }
            Ok((sink(number, all)?, calls))
        };
        let batches = shards.par_chunks(size.min(rows.div_ceil(view.files.sizes.shard_rows())));
        let outcomes = batches.enumerate().map(batch).collect::<Result<Vec<_>>>()?;
        let (sunk, counts): (Vec<S>, Vec<CallsByFormat>) = outcomes.into_iter().unzip();
        let mut calls = CallsByFormat::default();
        calls.add(counts.into_iter().flatten());
        Ok((sunk, calls))
    }

    /// Adds the calls to `usage`, which has none.
    pub(crate) fn write(&self, draft: &mut Draft, derivation: Derivation) -> Result<CallsByFormat> {
        let sizes = draft.files.sizes;
        let mut calls = CallsByFormat::default();
        // A few files at a time, so that their index entries do not all lie in memory.
        for shards in self
            .shards
            .chunks(16 * cores() * sizes.part_rows.div_ceil(sizes.shard_rows()))
        {
            let first = draft.new_parts(0);
            let write =
                |number, mut calls: Vec<_>| draft.write_part(first + number as u32, &mut calls);
            let (parts, more) =
                self.price_shards(shards, draft, derivation, sizes.part_rows, write)?;
            calls.add(more);
            draft.new_parts(parts.len());
            for (file, entries) in parts {
                draft.replace(&[], Vec::from_iter(file));
                draft.add_to_index(entries);
            }
            draft.write_index_run()?;
        }
        Ok(calls)
    }
}
