//! The ids that records had under the second version of the credential rules.
//!
//! An id is a hash of what the rules leave of a record, and of some records before it. So where today's rules leave
//! something else, a store that was written under those is asked for those ids too. Its source files then add
//! nothing, and what it erased stays out.

use runlake_formats::id::Id;
use runlake_formats::text::Text;
use runlake_store::Result;
use serde::{Deserialize, Serialize};

use super::old_identity::SecondForm;
use crate::write::identity::{Chain, Marks, damage_id};
use crate::write::latest::Latest;
use crate::write::record::Parsed;

/// One log, as the second rules saw it.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct SecondRules {
    pub(crate) chain: Chain,
    last_id: Id,
    /// The rules have differed on some record. Until then the ids are the same.
    has_differed: bool,
}

impl SecondRules {
    /// For each of the log's next records, its id under the second rules if the store has that. Also their name for
    /// a log that begins with these records, if the store has the first under such an id.
    pub(crate) fn find(
        &mut self,
        latest: &Latest,
        records: &[Parsed],
    ) -> Result<(Vec<Option<Id>>, Option<Text>)> {
        let mut ids = Vec::with_capacity(records.len());
        for parsed in records {
            self.has_differed |= second_form(parsed).is_some();
            self.last_id = match (marks(parsed), second_form(parsed), &parsed.outcome) {
                (Some(marks), ..) => self.chain.next(marks).0,
                (None, Some(SecondForm::Damage(bytes)), _) => damage_id(self.last_id, bytes),
                (None, _, Err(refusal)) => damage_id(self.last_id, &refusal.bytes),
                (None, _, Ok(_)) => self.last_id,
            };
            ids.push(self.has_differed.then_some(self.last_id));
        }
        if !self.has_differed {
            return Ok((ids, None));
        }
        let stored = latest.seen(&Vec::from_iter(ids.iter().flatten().copied()))?;
        for id in &mut ids {
            id.take_if(|id| !stored.contains(id));
        }
        let first = records
            .iter()
            .zip(&ids)
            .find_map(|(parsed, id)| Some((marks(parsed)?, id)));
        let name = first.and_then(|(marks, id)| id.map(|_| marks.log_name()));
        Ok((ids, name))
    }
}

/// Those of a record that is an object, as the second rules left it.
pub(crate) fn marks<'p>(parsed: &'p Parsed) -> Option<&'p Marks> {
    match second_form(parsed) {
        Some(SecondForm::Object(marks)) => Some(marks),
        _ => parsed.marks(),
    }
}

fn second_form<'p>(parsed: &'p Parsed) -> Option<&'p SecondForm> {
    parsed.old.as_ref()?.under_second_rules.as_ref()
}
