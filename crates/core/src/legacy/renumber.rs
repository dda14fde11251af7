//! The ids that stored documents would get today, where the second credential rules left other text than today's do.

use foldhash::{HashMap, HashSet};
use runlake_formats::id::Id;
use runlake_formats::rows::Document;
use runlake_formats::text::Text;
use runlake_json::json::{self, Parsed};
use runlake_json::redact::{MARKER, Rules};

use crate::write::identity::{Chain, Marks, Shape};

/// A document that passed the second rules, with what its id was made from then and would be today.
pub(crate) struct Rescanned {
    pub(crate) doc_id: Id,
    log: Text,
    position: i64,
    then: Marks,
    today: Marks,
    /// The second rules replaced a part of a string. Today's may take more or less of what its file has there, so
    /// `today` may not be what that gives.
    is_in_doubt: bool,
}

impl Rescanned {
    /// `None` if it passed other rules.
    pub(crate) fn from_document(document: &Document) -> Option<Self> {
        if document.credential_rules != Some(2) {
            return None;
        }
        let text = document.raw.as_deref().unwrap_or(&document.body);
        let parsed = Parsed::new(text);
        // A field that was kept has its credentials still, and the id never had them.
        let marks = |rules: Rules| match rules.clean(parsed.root()) {
            Some(clean) => Marks::of(Parsed::new(&clean).root(), true, true),
            None => Marks::of(parsed.root(), true, true),
        };
        let whole_strings = text.matches(&format!("\"{MARKER}\"")).count();
        Some(Self {
            doc_id: document.doc_id,
            log: document.log.clone(),
            position: document.position,
            then: marks(Rules::Second),
            today: marks(Rules::Current),
            is_in_doubt: text.matches(MARKER).count() > whole_strings,
        })
    }
}

#[derive(Default)]
pub(crate) struct NewIds {
    pub(crate) ids: HashMap<Id, Id>,
    pub(crate) logs: HashMap<Text, Text>,
    /// New values of the column `follows`, which has short hashes of records.
    follows: HashMap<Id, Text>,
}

impl NewIds {
    /// For all of `documents` but those whose id `stays`.
    pub(crate) fn under_todays_rules(
        mut documents: Vec<Rescanned>,
        stays: impl Fn(Id) -> bool,
    ) -> Self {
        documents.sort_by(|a, b| (&a.log, a.position).cmp(&(&b.log, b.position)));
        let mut all = Self::default();
        let mut taken = HashSet::default();
        for log in documents.chunk_by(|a, b| a.log == b.log) {
            let new = Self::from_log(log, &stays);
            // Two logs that differ only in a password would become one, and a total would fall.
            if new.ids.values().any(|id| taken.contains(id)) {
                continue;
            }
            taken.extend(new.ids.values().copied());
            all.ids.extend(new.ids);
            all.logs.extend(new.logs);
            all.follows.extend(new.follows);
        }
        all
    }

    /// `documents` are in order. Where their log has a gap, an id that depends on what is missing cannot be worked out
    /// again. Such a document keeps its id, by which an ingest still knows it.
    fn from_log(documents: &[Rescanned], stays: impl Fn(Id) -> bool) -> Self {
        let mut new = Self::default();
        let mut then = Chain::default();
        let mut today = Chain::default();
        let mut follows_doubt = false;
        for document in documents {
            let (old_id, old_follows) = then.next(&document.then);
            let (id, follows) = today.next(&document.today);
            follows_doubt |= document.is_in_doubt;
            let stands_alone = matches!(document.today.shape, Shape::Named | Shape::Envelope)
                && !document.is_in_doubt;
            if old_id != document.doc_id || (follows_doubt && !stands_alone) || stays(old_id) {
                continue;
            }
            if let Some(follows) = follows.filter(|new| Some(new) != old_follows.as_ref()) {
                new.follows.insert(old_id, follows);
            }
            if id == old_id {
                continue;
            }
            new.ids.insert(old_id, id);
            if document.log == document.then.log_name() {
                new.logs
                    .insert(document.log.clone(), document.today.log_name());
            }
        }
        new
    }

    pub(crate) fn id(&self, old: Id) -> Id {
        *self.ids.get(&old).unwrap_or(&old)
    }

    pub(crate) fn log(&self, old: &Text) -> Text {
        self.logs.get(old).unwrap_or(old).clone()
    }

    pub(crate) fn give_to(&self, document: &mut Document) {
        if let Some(follows) = self.follows.get(&document.doc_id) {
            document.follows = Some(follows.clone());
        }
        document.doc_id = self.id(document.doc_id);
        document.log = self.log(&document.log);
        if let Some(context) = document.context.as_mut()
            && !self.ids.is_empty()
        {
            *context = self.in_context(context);
        }
    }

    /// `context` with the new ids of the documents that it names.
    fn in_context(&self, context: &str) -> Text {
        let words = context.split(|c: char| !c.is_ascii_hexdigit());
        let mut edits = Vec::new();
        for word in words {
            if let Some(new) = Id::parse(word).and_then(|old| self.ids.get(&old)) {
                let start = word.as_ptr() as usize - context.as_ptr() as usize;
                edits.push((start..start + word.len(), new.to_string()));
            }
        }
        json::splice(context, &edits).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A log of a `prompt` and a reply, none of which has an id, as the second rules stored it.
    fn stored(prompt: &str) -> Vec<Rescanned> {
        let mut chain = Chain::default();
        let mut log = None;
        let mut documents = Vec::new();
        for (position, text) in (1..).zip([prompt, "Done"]) {
            let record = serde_json::json!({ "text": text }).to_string();
            let body = Rules::Second
                .clean(Parsed::new(&record).root())
                .unwrap_or(record);
            let marks = Marks::of(Parsed::new(&body).root(), true, true);
            documents.extend(Rescanned::from_document(&Document {
                doc_id: chain.next(&marks).0,
                log: log.get_or_insert(marks.log_name()).clone(),
                position,
                body: body.into(),
                credential_rules: Some(2),
                ..Document::default()
            }));
        }
        documents
    }

    fn new_ids(prompts: &[&str]) -> Vec<Id> {
        let documents = prompts.iter().flat_map(|prompt| stored(prompt)).collect();
        let new = NewIds::under_todays_rules(documents, |_| false);
        new.ids.into_values().collect()
    }

    #[test]
    fn logs_that_differ_only_in_a_password_stay_apart() {
        assert_eq!(new_ids(&["mysql -phunter22"]).len(), 2);
        assert_eq!(new_ids(&["mysql -phunter22", "mysql -pswordfish"]).len(), 2);
    }

    #[test]
    fn an_id_stays_where_todays_rules_may_take_more_of_the_file_than_was_kept() {
        assert_eq!(
            new_ids(&["PGPASSWORD=abcd,efgh psql; mysql -phunter22"]),
            []
        );
    }
}
