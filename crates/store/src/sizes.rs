//! The sizes at which work and files are divided. Tests shrink them, to cross each boundary with little data.

use std::time::Duration;

use crate::schema::Table;

#[derive(Debug, Clone, Copy)]
pub struct Sizes {
    /// The input of one job, which becomes one row group of `documents`.
    pub job_bytes: usize,
    /// How much of an input is read first. Unlike a job, it is the same for every command.
    pub head_bytes: usize,
    /// The memory that the chunks of one commit may hold. Two such batches exist at a time.
    pub batch_bytes: usize,
    /// Where only calls are needed, so many bytes of packed sightings wait in memory, and so many of facts. The rest
    /// wait in a temporary file.
    pub held_bytes: usize,
    /// `erase` and `label` derive at most so many bytes of documents again by themselves. Beyond that, they derive all.
    pub scope_bytes: usize,
    /// The most rows in a file of a table other than `documents`. Changing one row rewrites its file.
    pub part_rows: usize,
    /// The most entries in one file of the index.
    pub index_entries: usize,
    /// How long a merge of the index rests for each file that it writes, except the last.
    pub index_rest: Duration,
    /// The most memory that the Bloom filter over the index may take.
    pub filter_bytes: usize,
    /// A smaller file gets no bookmark, and is read whole whenever it has changed.
    pub bookmark_bytes: u64,
    /// A bookmark has a hash for each stretch of this length before it.
    pub stretch_bytes: u64,
}

impl Default for Sizes {
    fn default() -> Self {
        Self {
            job_bytes: 4 << 20,
            head_bytes: 256 << 10,
            batch_bytes: 56 << 20,
            held_bytes: 4 << 20,
            scope_bytes: 64 << 20,
            part_rows: 32 << 10,
            index_entries: 256 << 10,
            index_rest: Duration::ZERO,
            filter_bytes: 96 << 20,
            bookmark_bytes: 256 << 10,
            stretch_bytes: 8 << 20,
        }
    }
}

impl Sizes {
    /// So many unrelated rows are resolved together, which then stay in a core's cache.
    pub fn shard_rows(&self) -> usize {
        self.part_rows.div_ceil(128)
    }

    /// Like [`Self::held_bytes`], for the ids and keys of those rows. They are read back in smaller bits, so more of them stay.
    pub fn held_key_bytes(&self) -> usize {
        4 * self.held_bytes
    }

    /// The most rows in a row group of `table`. A resumed session changes the rows of an earlier one, and then only their
    /// group is encoded again. Sums read all of `usage`, which is quicker in large groups.
    pub(super) fn group_rows_of(&self, table: Table) -> usize {
        match table {
            Table::Messages | Table::ToolCalls => self.part_rows.div_ceil(8),
            Table::Sightings => self.part_rows.div_ceil(16),
            _ => self.part_rows,
        }
    }

    /// The most rows in a file of `table`. A writer decodes those of facts and sightings to read one row, so they are smaller.
    pub(super) fn rows_of(&self, table: Table) -> usize {
        match table {
            Table::Facts | Table::Sightings => self.part_rows.div_ceil(4),
            _ => self.part_rows,
        }
    }
}
