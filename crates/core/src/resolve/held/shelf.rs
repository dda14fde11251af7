//! Packed rows, and their division into shards that can be resolved apart.

use rayon::prelude::*;
use runlake_formats::facts::{Findings, Layout};
use runlake_store::{Error, Result, Sizes};

use super::links::{BlockLinks, join};
use super::parcel::Rows;
use crate::spool::{Spool, Spooled};

/// Rows that lie no further apart are fetched by one read.
const NEAR_ROWS: u32 = 32;

/// The numbers of some rows, in order, of which none shares a key with a row outside.
pub(super) type Shard = Vec<u32>;

struct Block {
    first_row: u32,
    layout: Layout,
    /// The ids, times and counts of its rows. Their names stay in memory.
    bytes: Spooled,
    /// The parcel that it came in, if it did.
    parcel: Option<usize>,
    /// The records whose rows are left out, in order.
    repeats: Vec<u32>,
}

/// Rows in blocks. Each is known by its number among all.
#[derive(Default)]
pub(super) struct Shelf {
    blocks: Vec<Block>,
    rows: u32,
    /// Those of each block.
    links: Vec<BlockLinks>,
    row_spool: Spool,
    link_spool: Spool,
}

impl Shelf {
    pub(super) fn new(sizes: &Sizes) -> Self {
        Self {
            row_spool: Spool::new(sizes.held_bytes),
            link_spool: Spool::new(sizes.held_key_bytes()),
            ..Self::default()
        }
    }

    pub(super) fn add(&mut self, mut packed: Rows, parcel: Option<usize>) -> Result<()> {
        let first_row = self.rows;
        self.rows = u32::try_from(first_row as usize + packed.layout.count())
            .map_err(|_| Error::invalid("more than four billion calls need a store"))?;
        self.link_spool.take(&mut packed.links.links.entries)?;
        self.links.push(packed.links);
        let mut bytes = Spooled::InMemory(packed.bytes);
        self.row_spool.take(&mut bytes)?;
        self.blocks.push(Block {
            first_row,
            layout: packed.layout,
            bytes,
            parcel,
            repeats: Vec::new(),
        });
        Ok(())
    }

    /// Leaves out the rows of the records that are `repeats` in each parcel.
    pub(super) fn leave_out(&mut self, repeats: &[Vec<u32>]) {
        for block in &mut self.blocks {
            if let Some(parcel) = block.parcel {
                block.repeats.clone_from(&repeats[parcel]);
            }
        }
    }

    /// Shards of about `size` rows, for which it uses up the links. `None` if more than `most` rows belong together.
    pub(super) fn shards(&mut self, size: usize, most: usize) -> Result<Option<Vec<Shard>>> {
        let sets = join(std::mem::take(&mut self.links))?;
        let mut shards = Vec::new();
        let mut shard = Shard::new();
        for leader in sets.leaders() {
            let before = shard.len();
            shard.extend(sets.members(leader).map(|row| row as u32));
            if shard.len() - before > most {
                return Ok(None);
            }
            if shard.len() >= size {
                shards.push(std::mem::take(&mut shard));
            }
        }
        if !shard.is_empty() {
            shards.push(shard);
        }
        shards
            .par_iter_mut()
            .for_each(|shard| shard.sort_unstable());
        Ok(Some(shards))
    }

    /// All the rows, about `size` at a time, whatever they belong with.
    pub(super) fn stretches(&self, size: usize) -> impl Iterator<Item = Vec<u32>> {
        let starts = (0..self.rows).step_by(size);
        starts.map(move |start| (start..self.rows).take(size).collect())
    }

    /// `rows` are in order.
    pub(super) fn unpack(&self, mut rows: &[u32]) -> Result<Findings> {
        let mut found = Findings::default();
        while let Some(&first) = rows.first() {
            let after = self
                .blocks
                .partition_point(|block| block.first_row <= first);
            let block = &self.blocks[after - 1];
            let end = block.first_row + block.layout.count() as u32;
            let own;
            (own, rows) = rows.split_at(rows.partition_point(|row| *row < end));
            for near in own.chunk_by(|row, next| next - row <= NEAR_ROWS) {
                self.unpack_from(block, near, &mut found)?;
            }
        }
        Ok(found)
    }

    fn unpack_from(&self, block: &Block, rows: &[u32], found: &mut Findings) -> Result<()> {
        let start_of = |row: u32| block.layout.start((row - block.first_row) as usize);
        let start = start_of(rows[0]);
        let end = start_of(rows[rows.len() - 1] + 1);
        let bytes = block.bytes.read(start..end)?;
        let counts = |record| block.repeats.binary_search(&(record as u32)).is_err();
        for &row in rows {
            block
                .layout
                .unpack(&bytes[start_of(row) - start..], counts, found);
        }
        Ok(())
    }
}
