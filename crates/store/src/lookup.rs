//! The store as the rules for facts see it.

use runlake_formats::facts::{self, FactError, Lookup};
use runlake_formats::id::Id;
use runlake_formats::rows::{Fact, Sighting};

use crate::{Finder, StoredRow, View};

impl Lookup for View {
    fn facts(&self) -> Box<dyn facts::Find<Fact>> {
        Box::new(Finder::new(self))
    }

    fn sightings(&self) -> Box<dyn facts::Find<Sighting>> {
        Box::new(Finder::new(self))
    }

    fn spans_per_shard(&self) -> usize {
        self.files.sizes.part_rows.div_ceil(8)
    }
}

impl<R: StoredRow> facts::Find<R> for Finder<R> {
    fn find(&mut self, keys: &mut dyn Iterator<Item = Id>) -> facts::Result<Vec<R>> {
        Finder::find(self, keys).map_err(|error| FactError::Other(error.into()))
    }
}
