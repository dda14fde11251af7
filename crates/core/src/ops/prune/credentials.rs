//! Applying today's credential rules to what is stored.
//!
//! Format version 1 hashed a record with its credentials, for its id and for the name of a log that
//! began with it. Those get the values that version 1 would have given to the clean record, which is
//! what [`v1_ids`] tries when their files come again. The second rules hashed the credentials that
//! they missed. Those documents get the ids that their files would give today.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use runlake_formats::id::Id;
use runlake_formats::rows::{Document, Embedding, Reject};
use runlake_formats::text::Text;
use runlake_json::json::Parsed;
use runlake_json::redact::{MARKER, RULES_VERSION, Rules};
use runlake_models::FieldOverrides;
use runlake_store::schema::{Stored, Table};
use runlake_store::{DataFile, Result, Store, View};

use super::PruneSummary;
use crate::legacy::renumber::{NewIds, Rescanned};
use crate::legacy::v1_ids;
use crate::rederive::{Amend, Plan, rederive};
use crate::write::APPENDED;
use crate::write::identity::{Marks, Shape};

pub fn prune_credentials(store: &Store, dry_run: bool) -> Result<PruneSummary> {
    if dry_run {
        return Ok(Changes::find(&store.view()?)?.summary);
    }
    let mut summary = store.transact(|draft| {
        let old = View::clone(draft);
        let changes = Changes::find(&old)?;
        if old.has_unscanned() || changes.summary.documents + changes.summary.rejects > 0 {
            rederive(
                &old,
                draft,
                &Plan {
                    amend: Some(&changes),
                    ..Plan::default()
                },
            )?;
            draft.note_removal();
        }
        Ok(changes.summary)
    })?;
    store.forget_the_past()?;
    summary.sample.clear();
    Ok(summary)
}

/// Replaces the credentials of `document`. Returns whether it had any.
pub(crate) fn clean(document: &mut Document) -> bool {
    let mut is_changed = false;
    for text in [Some(&mut document.body), document.raw.as_mut()]
        .into_iter()
        .flatten()
    {
        if let Some(clean) = Rules::Current.clean(Parsed::new(text).root()) {
            is_changed |= clean != *text;
            *text = Cow::Owned(clean);
        }
    }
    is_changed
}

/// A document of format version 1, once it is clean.
struct Old {
    doc_id: Id,
    log: Text,
    position: i64,
    content: Id,
    is_named: bool,
    had_credentials: bool,
    /// Its id cannot be worked out from its file any more, or was never a hash.
    keeps_id: bool,
    /// The name for its log, if the present one is a hash of its credentials.
    new_log: Option<Text>,
}

impl Old {
    fn from_document(document: &Document) -> Self {
        let parsed = Parsed::new(document.raw.as_deref().unwrap_or(&document.body));
        let marks = Marks::of(parsed.root(), true, false);
        let had_credentials = document.body.contains(MARKER);
        let keeps_id = document.pruned_at.is_some() || &*document.source == APPENDED;
        let is_hashed =
            |(_, hash): &(&str, &str)| hash.len() == 12 && !document.body.contains(&*document.log);
        let file_name = document
            .log
            .rsplit_once('-')
            .filter(is_hashed)
            .map(|(name, _)| name);
        Self {
            doc_id: document.doc_id,
            log: document.log.clone(),
            position: document.position,
            content: marks.content,
            is_named: marks.shape == Shape::Named || marks.content == document.doc_id,
            had_credentials,
            keeps_id,
            new_log: file_name
                .filter(|_| had_credentials && !keeps_id)
                .map(|name| v1_ids::log_name(name, marks.content)),
        }
    }
}

#[derive(Default)]
struct Changes {
    /// The documents that hold credentials.
    cleaned: HashSet<Id>,
    new: NewIds,
    summary: PruneSummary,
}

impl Changes {
    fn find(view: &View) -> Result<Self> {
        let scan = |file: &DataFile| {
            let mut cleaned = Vec::new();
            let mut old = Vec::new();
            let mut rescanned = Vec::new();
            for batch in view.source(file)?.scan(None) {
                for mut document in Document::decode(&batch?)? {
                    rescanned.extend(Rescanned::from_document(&document));
                    if clean(&mut document) {
                        cleaned.push((
                            document.doc_id,
                            document.key.clone(),
                            document.source.clone(),
                        ));
                    }
                    if document.credential_rules.is_none() {
                        old.push(Old::from_document(&document));
                    }
                }
            }
            Ok((cleaned, old, rescanned))
        };
        let mut changes = Self::default();
        let mut old = Vec::new();
        let mut rescanned = Vec::new();
        let files = view.state.files_of(Table::Documents);
        for (cleaned, of_version_1, of_second_rules) in
            files.par_iter().map(scan).collect::<Result<Vec<_>>>()?
        {
            for (id, key, source) in cleaned {
                changes.cleaned.insert(id);
                // The title may show the credential.
                changes.summary.describe(key.as_deref(), &source);
            }
            old.extend(of_version_1);
            rescanned.extend(of_second_rules);
        }
        changes.new = NewIds::under_todays_rules(rescanned, |_| false);
        old.sort_by(|a, b| (&a.log, a.position).cmp(&(&b.log, b.position)));
        for log in old.chunk_by(|a, b| a.log == b.log) {
            changes.rename(log);
        }
        let is_unclean =
            |reject: Reject| (clean_bytes(&reject.bytes) != reject.bytes).then_some(());
        changes.summary.rejects = view.pick(is_unclean)?.len() as u64;
        changes.summary.embeddings = view
            .pick(|row: Embedding| changes.cleaned.get(&row.doc_id))?
            .len() as u64;
        changes.summary.documents = changes.cleaned.len() as u64;
        changes.summary.new_ids = changes.new.ids.len() as u64;
        Ok(changes)
    }

    /// `documents` are those of one log, in order.
    fn rename(&mut self, documents: &[Old]) {
        let first = &documents[0];
        let name = first.new_log.as_ref().unwrap_or(&first.log);
        let is_renamed = *name != first.log;
        if is_renamed {
            self.new.logs.insert(first.log.clone(), name.clone());
        }
        let mut repeats = HashMap::<Id, u32>::default();
        for old in documents {
            let repeat = *repeats
                .entry(old.content)
                .and_modify(|count| *count += 1)
                .or_insert(0);
            let id = if old.is_named {
                old.content
            } else {
                v1_ids::event_id(name, old.content, repeat)
            };
            if (old.had_credentials || is_renamed) && !old.keeps_id && id != old.doc_id {
                self.new.ids.insert(old.doc_id, id);
            }
        }
    }
}

pub(crate) fn clean_bytes(bytes: &[u8]) -> Vec<u8> {
    let whole = str::from_utf8(bytes)
        .ok()
        .and_then(|text| Rules::Current.clean(Parsed::new(text).root()));
    FieldOverrides::new()
        .apply_to_broken(
            whole.as_ref().map_or(bytes, String::as_bytes),
            Rules::Current,
        )
        .0
}

impl Amend for Changes {
    fn document(&self, document: &mut Document) -> Result<()> {
        if self.cleaned.contains(&document.doc_id) {
            clean(document);
        }
        document.credential_rules = Some(RULES_VERSION);
        self.new.give_to(document);
        Ok(())
    }

    fn reject(&self, mut reject: Reject) -> Reject {
        let bytes = clean_bytes(&reject.bytes);
        if bytes != reject.bytes {
            reject.reject_id = Id::of(&bytes).and("reject");
        }
        let log = reject.log.map(|log| self.new.log(&log));
        Reject {
            bytes,
            log,
            ..reject
        }
    }

    fn embedding(&self, embedding: Embedding) -> Option<Embedding> {
        let doc_id = self.new.id(embedding.doc_id);
        (!self.cleaned.contains(&embedding.doc_id)).then_some(Embedding {
            doc_id,
            ..embedding
        })
    }
}
