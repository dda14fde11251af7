//! The stage of an ingest that finds a log's records under their old ids.

use runlake_formats::id::Id;
use runlake_formats::text::Text;
use runlake_store::Result;
use serde::{Deserialize, Serialize};

use super::old_identity::OldIds;
use super::second_rules::{self, SecondRules};
use super::v1_log::V1Log;
use crate::write::latest::Latest;
use crate::write::record::Parsed;

/// One log, as older versions saw it. Bookmarks hold it.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct OldLog {
    #[serde(rename = "former")]
    version_1: V1Log,
    second_rules: SecondRules,
}

/// What a store has of some records under old ids.
#[derive(Default)]
pub(crate) struct OldRecords {
    /// For each record, the id that the store has it under. It is empty if the store has no old ids.
    pub(crate) ids: Vec<Option<Id>>,
    /// The name that the store has for the log, if its first record is among them.
    pub(crate) log_name: Option<Text>,
}

impl OldLog {
    /// Looks for the log's next `records`.
    pub(crate) fn find(
        &mut self,
        latest: &Latest,
        file_name: &str,
        records: &[Parsed],
    ) -> Result<OldRecords> {
        let old_ids = OldIds::in_store(&*latest.view()?);
        let mut stored = OldRecords::default();
        if old_ids.of_version_1 {
            (stored.ids, stored.log_name) = self.version_1.find(latest, file_name, records)?;
        }
        if old_ids.of_second_rules {
            let (ids, log_name) = self.second_rules.find(latest, records)?;
            stored.ids.resize(ids.len(), None);
            for (of_version_1, id) in stored.ids.iter_mut().zip(ids) {
                *of_version_1 = of_version_1.or(id);
            }
            stored.log_name = stored.log_name.or(log_name);
        }
        Ok(stored)
    }

    /// Whether a bookmark holds all that later records need.
    pub(crate) fn can_resume(&self) -> bool {
        self.version_1.can_resume()
    }

    /// The old id that the first copy of a record would have, if that copy may lie before the bookmark.
    pub(crate) fn uncounted(&self, parsed: &Parsed) -> Option<Id> {
        self.second_rules
            .chain
            .uncounted(second_rules::marks(parsed)?)
    }
}
