//! Trying rejects again, with today's parser, readers and settings.

use std::borrow::Cow;

use runlake_formats::rows::{Document, Reject};
use runlake_json::redact::RULES_VERSION;
use runlake_json::time::Time;
use runlake_models::FieldOverrides;
use runlake_store::schema::Table;
use runlake_store::settings::Settings;
use runlake_store::{Result, View};

use crate::write::identity::Shape;
use crate::write::record::Parser;

/// The records that were found in rejects, as documents that no reader has seen yet.
#[derive(Default)]
pub(super) struct Retried(Vec<Document<'static>>);

impl Retried {
    /// Returns what is still refused of `reject`.
    pub(super) fn retry(
        &mut self,
        reject: Reject,
        old: &View,
        settings: &Settings,
    ) -> Option<Reject> {
        let fields = FieldOverrides::new();
        let mut parser = Parser::new(settings, Some(&fields));
        parser.parse(&reject.bytes, 0);
        let may_be_v1 = old.has_v1_ids();
        let mut refused = Vec::new();
        let before = self.0.len();
        for (index, parsed) in parser.found.iter().enumerate() {
            let record = match &parsed.outcome {
                Ok(record) => record,
                Err(refusal) => {
                    refused.extend_from_slice(&refusal.bytes);
                    continue;
                }
            };
            // A valid record's reject has the id that it would have had as a document, except in format version 1.
            let is_alone = parser.found.len() == 1;
            let doc_id = match record.marks.shape {
                Shape::Named | Shape::Envelope if may_be_v1 || !is_alone => record.marks.content,
                _ if is_alone => reject.reject_id,
                _ => reject.reject_id.and((index as u64).to_le_bytes()),
            };
            let (body, raw) = record.texts();
            self.0.push(Document {
                doc_id,
                ingested_at: Time::now(),
                source: reject.source.clone(),
                position: reject.position,
                log: reject
                    .log
                    .clone()
                    .unwrap_or_else(|| doc_id.to_string().into()),
                given: reject.given.clone(),
                body: Cow::Owned(body.into()),
                raw: raw.map(|raw| Cow::Owned(raw.into())),
                credential_rules: (!may_be_v1).then_some(RULES_VERSION),
                ..Document::default()
            });
        }
        if self.0.len() == before {
            return Some(reject);
        }
        (!refused.is_empty()).then_some(Reject {
            bytes: refused,
            ..reject
        })
    }

    /// Those that `old` does not have already.
    pub(super) fn into_documents(mut self, old: &View) -> Result<Vec<Document<'static>>> {
        let known = old.present(
            Table::Documents,
            self.0.iter().map(|document| document.doc_id),
        )?;
        self.0.retain(|document| !known.contains(&document.doc_id));
        Ok(self.0)
    }
}
