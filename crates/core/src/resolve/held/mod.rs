//! Findings that wait in memory, for an ingest of which only the calls are wanted.
//!
//! A commit keeps its sightings and facts so that later records can find them. Once all records are read, none has
//! to be found again. So the workers pack them, and at the end they are divided into shards that share no key. Each
//! shard is resolved by itself, on any core, by the code that a commit runs.
//!
//! What does not fit in memory is *spilled*: committed to the store, like any other findings.

mod block;

use std::mem::take;

use rayon::prelude::*;
use runlake_formats::facts::spans::Span;
use runlake_formats::facts::{Changes, Findings};
use runlake_formats::reader::Wanted;
use runlake_formats::rows::{Call, Edits, Sighting};
use runlake_store::schema::Table;
use runlake_store::sync::cores;
use runlake_store::{Draft, Result, Store, View};

use self::block::{Block, Blocks, Shard};
use super::{CallsByFormat, Derivation, apply, calls};
use crate::price::Prices;

#[derive(Default)]
pub(crate) struct Held {
    sightings: Blocks<Sighting>,
    spans: Blocks<Span>,
    /// The other facts, which are not packed.
    rest: Vec<Findings>,
    /// About how much memory all that takes.
    pub(crate) bytes: usize,
}

/// Sightings that are ready to be folded.
#[derive(Default)]
pub(crate) struct Settled {
    sightings: Blocks<Sighting>,
    shards: Vec<Shard>,
}

impl Held {
    /// Those of `found` that calls depend on.
    pub(crate) fn of(mut found: Findings) -> Self {
        let rest = found.take_facts();
        let sightings = Block::of(found.sightings.into_rows());
        let spans = Block::of(found.spans.into_iter());
        let mut held = Self {
            bytes: sightings.bytes() + spans.bytes() + rest.bytes(),
            rest: vec![rest],
            ..Self::default()
        };
        held.sightings.extend([sightings]);
        held.spans.extend([spans]);
        held
    }

    pub(crate) fn append(&mut self, other: Self) {
        self.sightings.extend(other.sightings.into_blocks());
        self.spans.extend(other.spans.into_blocks());
        self.rest.extend(other.rest);
        self.bytes += other.bytes;
    }

    /// Spills all if it is too much, or if the store has anything that could bear on it.
    pub(crate) fn spill_if_due(
        &mut self,
        store: &Store,
        derivation: Derivation,
        calls: &mut CallsByFormat,
    ) -> Result<()> {
        if self.bytes == 0 {
            return Ok(());
        }
        let view = store.view()?;
        let related = [Table::Sightings, Table::Facts, Table::Tombstones];
        let is_alone = related.into_iter().all(|table| view.count(table) == 0);
        if is_alone && self.bytes <= view.files.sizes.held_bytes {
            return Ok(());
        }
        drop(view);
        self.spill(store, derivation, calls)
    }

    /// `calls` gets what `usage` gains.
    fn spill(
        &mut self,
        store: &Store,
        derivation: Derivation,
        calls: &mut CallsByFormat,
    ) -> Result<()> {
        let sightings = take(&mut self.sightings).into_blocks().map(|block| {
            let mut found = Findings::default();
            block.rows().for_each(|row| found.sightings.add(row));
            found
        });
        let spans = take(&mut self.spans)
            .into_blocks()
            .map(|block| Findings::from_spans(block.rows().collect()));
        let mut all = sightings
            .chain(spans)
            .chain(take(&mut self.rest))
            .peekable();
        self.bytes = 0;
        while all.peek().is_some() {
            let mut bytes = 0;
            let mut batch = Vec::new();
            while bytes < store.files.sizes.batch_bytes / 2
                && let Some(found) = all.next()
            {
                bytes += found.bytes();
                batch.push(found);
            }
            if derivation.wanted == Wanted::Sums {
                batch.par_iter_mut().for_each(Findings::redact);
            }
            // A temporary store has no other writer, so there is no second attempt.
            calls.add(store.transact(|draft| apply(draft, take(&mut batch), derivation))?);
        }
        Ok(())
    }

    /// Resolves the facts, now that no more will come. If too many rows belong together, it spills all instead.
    pub(crate) fn settle(
        &mut self,
        store: &Store,
        derivation: Derivation,
        calls: &mut CallsByFormat,
    ) -> Result<Settled> {
        if self.bytes == 0 {
            return Ok(Settled::default());
        }
        let view = store.view()?;
        let most = view.files.sizes.batch_bytes / Findings::FACT_BYTES;
        let size = view.files.sizes.shard_rows();
        if let Some(shards) = self.spans.shards(size, most) {
            let spans = take(&mut self.spans);
            let of_spans = shards
                .par_iter()
                .map(|shard| vec![Findings::from_spans(spans.unpack(shard).collect())]);
            let resolve = |findings| {
                view.files.check_cancellation()?;
                let changes = Changes::default().with(findings, &view)?;
                Ok(Block::of(changes.sightings.into_rows()))
            };
            let all = of_spans.chain([take(&mut self.rest)]);
            self.sightings
                .extend(all.map(resolve).collect::<Result<Vec<_>>>()?);
            drop(spans);
            if let Some(shards) = self.sightings.shards(size, most) {
                let sightings = take(&mut self.sightings);
                return Ok(Settled { sightings, shards });
            }
        }
        drop(view);
        self.spill(store, derivation, calls)?;
        Ok(Settled::default())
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
        if self.shards.is_empty() {
            return Ok(Default::default());
        }
        let prices = Prices::new(view, &derivation.settings.prices)?;
        let size = self.shards.len().div_ceil(4 * cores());
        let batch = |(number, shards): (usize, &[Shard])| {
            let mut pricer = prices.pricer();
            let mut all = Vec::new();
            for shard in shards {
                view.files.check_cancellation()?;
                let sightings = Edits::merging(self.sightings.unpack(shard));
                for mut call in calls::fold_all(view, sightings, derivation)? {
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
        let batches = self
            .shards
            .par_chunks(size.min(rows.div_ceil(view.files.sizes.shard_rows())));
        let outcomes = batches.enumerate().map(batch).collect::<Result<Vec<_>>>()?;
        let (sunk, counts): (Vec<S>, Vec<CallsByFormat>) = outcomes.into_iter().unzip();
        let mut calls = CallsByFormat::default();
        calls.add(counts.into_iter().flatten());
        Ok((sunk, calls))
    }

    /// Adds the calls to `usage`, which has none.
    pub(crate) fn write(&self, draft: &mut Draft, derivation: Derivation) -> Result<CallsByFormat> {
        let first = draft.new_parts(0);
        let write = |number, mut calls: Vec<_>| draft.write_part(first + number as u32, &mut calls);
        let (parts, calls) =
            self.for_each_priced_batch(draft, derivation, draft.files.sizes.part_rows, write)?;
        draft.new_parts(parts.len());
        for (file, entries) in parts {
            draft.replace(&[], Vec::from_iter(file));
            draft.add_to_index(entries);
        }
        Ok(calls)
    }
}
