//! Keeping the prices of calls while their rows are derived again.

use foldhash::HashMap;
use runlake_formats::id::Id;
use runlake_formats::rows::{Call, Row, Sighting};
use runlake_json::time::Time;
use runlake_store::{Result, View};

use super::{Folded, possible_ids};

/// A state of the store whose prices stand, for calls that are billed as they were there.
pub struct EarlierPrices<'a> {
    view: &'a View,
    /// The document and the id of each call, in order. Other readers may name a call otherwise.
    by_document: Vec<(Id, Id)>,
    until: Option<Time>,
    /// Its calls are as format version 1 read them.
    pub(crate) is_v1: bool,
}

impl<'a> EarlierPrices<'a> {
    /// Calls from `until` on are priced again.
    pub fn new(view: &'a View, until: Option<Time>) -> Result<Self> {
        let by_document = view.pick(|call: Call| Some((call.doc_id, call.id())))?;
        Ok(Self {
            until,
            ..Self::knowing(view, by_document)
        })
    }

    /// Of the calls that may change their id, it knows only those in `by_document`, each by its document and its id.
    pub(crate) fn knowing(view: &'a View, mut by_document: Vec<(Id, Id)>) -> Self {
        by_document.sort_unstable();
        Self {
            view,
            by_document,
            until: None,
            is_v1: view.state.format_version == 1,
        }
    }

    /// For each call, the rows that may have stood for it.
    pub(super) fn rows_for(
        &self,
        sightings: &[Box<Sighting>],
        calls: &[Folded],
    ) -> Result<HashMap<Id, Vec<Call>>> {
        let former_ids = |folded: &Folded| {
            let mut ids = possible_ids(sightings, folded);
            for doc_id in folded
                .members
                .iter()
                .map(|member| sightings[*member].doc_id)
            {
                let first = self
                    .by_document
                    .partition_point(|(other, _)| *other < doc_id);
                ids.extend(
                    self.by_document[first..]
                        .iter()
                        .take_while(|(other, _)| *other == doc_id)
                        .map(|(_, id)| *id),
                );
            }
            ids
        };
        let mut stored: Vec<Call> = self.view.rows_with(calls.iter().flat_map(former_ids))?;
        stored.retain(|call| self.until.is_none_or(|until| call.created_at < Some(until)));
        let stored: HashMap<Id, Call> = stored.into_iter().map(|call| (call.id(), call)).collect();
        let rows = |folded: &Folded| {
            let rows = former_ids(folded)
                .into_iter()
                .filter_map(|id| stored.get(&id).cloned());
            rows.filter_map(|row| {
                if self.is_v1 {
                    as_read_today(row, &folded.call)
                } else {
                    Some(row)
                }
            })
            .collect()
        };
        Ok(calls
            .iter()
            .map(|folded| (folded.call.id(), rows(folded)))
            .collect())
    }
}

/// Format version 1 saw less of how a call was billed. Its price stands if it had one, for the same model and tokens.
fn as_read_today(row: Call, call: &Call) -> Option<Call> {
    row.cost_usd.is_some().then(|| Call {
        created_at: call.created_at,
        provider: call.provider.clone().or(row.provider.clone()),
        service_tier: call.service_tier.clone(),
        inference_geo: call.inference_geo.clone(),
        other_counts: call.other_counts.clone(),
        web_searches: call.web_searches,
        ..row
    })
}
