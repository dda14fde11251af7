//! From a document to the same document without its text.

use std::collections::BTreeMap;

use foldhash::HashSet;
use runlake_formats::facts::Findings;
use runlake_formats::reader::{Arrival, Collector, Given, Needs};
use runlake_formats::rows::{Document, Reject};
use runlake_formats::skeleton::Skeleton;
use runlake_formats::text::PRUNED;
use runlake_json::json::{Json, Node, Parsed, splice};
use runlake_json::time::Time;
use runlake_store::Result;
use runlake_store::settings::Settings;

use super::record::{Parser, Record};

/// What becomes of a document's labels, and of the values in it that they come from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Labels {
    Kept,
    Erased,
}

pub(crate) struct Cutter<'a> {
    settings: &'a Settings,
    labels: Labels,
    now: Time,
}

impl<'a> Cutter<'a> {
    pub(crate) fn new(settings: &'a Settings, labels: Labels) -> Self {
        Self {
            settings,
            labels,
            now: Time::now(),
        }
    }

    pub(crate) fn cut_reject(&self, reject: &mut Reject) {
        reject.bytes = Vec::new();
        reject.pruned_at.get_or_insert(self.now);
    }

    /// [`Self::cut`], in place. The columns that are derived from the record stay as they are.
    pub(crate) fn cut_stored(&self, document: &mut Document) -> Result<Findings> {
        let mut parser = Parser::new(self.settings, None);
        let records = parser.stored(std::slice::from_ref(document))?;
        let (cut, found) = self.cut(&records[0], &parser.nodes, Arrival::from_document(document));
        *document = Document {
            key: document.key.clone(),
            format: document.format.clone(),
            labels: document.labels.clone(),
            run_id: document.run_id.clone(),
            record_type: document.record_type.clone(),
            created_at: document.created_at,
            ..cut
        };
        Ok(found)
    }

    /// The record as a pruned document, and what its reader finds in it, without the text.
    pub(crate) fn cut(
        &self,
        record: &Record,
        nodes: &[Node],
        arrival: Arrival,
    ) -> (Document<'static>, Findings) {
        let mut collector = Collector::new(self.settings.reader_settings(), Needs::ALL);
        let (residue, mut names) = collector.read_to_prune(&record.recognised(nodes), arrival);
        let whole = collector.documents.pop().unwrap_or_default();
        let json = record.body(nodes);

        let labels: BTreeMap<String, String> =
            serde_json::from_str(&whole.labels).unwrap_or_default();
        let labels = labels.values().map(|value| value.to_lowercase());
        let label_places = self
            .settings
            .labels
            .values()
            .map(|pointer| json.pointer(pointer));
        let mut kept = pointed_at(record, json);
        let mut erased = HashSet::default();
        if self.labels == Labels::Kept {
            names.extend(labels);
            kept.extend(label_places);
        } else {
            erased.extend(labels.filter(|value| !names.contains(value)));
        }
        let texts = record
            .custom
            .into_iter()
            .flat_map(|custom| custom.text_pointers())
            .map(String::as_str);
        let erased_labels = self
            .settings
            .labels
            .values()
            .filter(|_| self.labels == Labels::Erased);
        let erased_places = texts
            .chain(record.format.text_pointers().iter().copied())
            .chain(erased_labels.map(String::as_str))
            .map(|pointer| json.pointer(pointer).span())
            .collect();
        let skeleton = Skeleton {
            names: &names,
            time: whole.created_at,
            erased: &erased,
            is_anonymous: self.labels == Labels::Erased,
            kept: kept
                .iter()
                .filter(|value| value.exists())
                .map(|value| value.span())
                .collect(),
            erased_places,
            is_open: !record.format.has_fixed_fields(),
        };
        let body = skeleton.cut(json);
        collector
            .output
            .found
            .prune(&body, |title| names.contains(&title.to_lowercase()));

        let mut document = Document {
            doc_id: whole.doc_id,
            title: PRUNED.into(),
            summary: PRUNED.into(),
            ingested_at: whole.ingested_at,
            source: whole.source,
            position: whole.position,
            log: whole.log,
            context: whole.context,
            follows: whole.follows,
            given: whole.given,
            body: body.into(),
            pruned_at: whole.pruned_at.or(Some(self.now)),
            residue: whole.residue.or(residue),
            credential_rules: whole.credential_rules,
            ..Document::default()
        };
        if self.labels == Labels::Erased {
            erase_labels(&mut document);
        }
        (document, collector.output.found)
    }
}

/// The values that the user's type is recognised and counted by.
fn pointed_at<'j>(record: &Record, json: Json<'j>) -> Vec<Json<'j>> {
    let Some(custom) = record.custom else {
        return Vec::new();
    };

    let pointers = custom
        .pointers()
        .filter(|pointer| !custom.text_pointers().any(|text| text == *pointer));
    let conditions = custom
        .when
        .iter()
        .filter(|(_, text)| *text != "*")
        .map(|(pointer, _)| pointer);
    pointers
        .chain(conditions)
        .map(|pointer| json.pointer(pointer))
        .collect()
}

/// Takes the labels out of what was given, and the project out of the context.
fn erase_labels(document: &mut Document) {
    let given = Given::parse(document.given.as_deref());
    document.given = Given {
        labels: BTreeMap::new(),
        set: BTreeMap::new(),
        unlabelled: true,
        ..given
    }
    .text();
    if let Some(context) = &mut document.context {
        let parsed = Parsed::new(context);
        let is_project = |name: &Json| name.is("cwd") || name.is("project");
        let projects = parsed.root().entries().filter(|(name, _)| is_project(name));
        let edits = Vec::from_iter(projects.map(|(_, value)| (value.span(), "null")));
        if !edits.is_empty() {
            *context = splice(context, &edits).into();
        }
    }
}
