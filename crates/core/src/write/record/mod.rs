//! From the bytes of a record to something a reader can take: checked, cleaned and recognised.
//! Nothing here depends on other records, so it runs on any core.

mod bundle;

use std::borrow::Cow;
use std::collections::BTreeSet;

use runlake_formats::formats::json::{Generic, find_override};
use runlake_formats::formats::wrapper::Wrapper;
use runlake_formats::formats::{recognise, with_type};
use runlake_formats::id::Id;
use runlake_formats::reader::{Format, Recognised};
use runlake_formats::rows::Document;
use runlake_json::json::{self, Json, Node};
use runlake_json::redact::{FieldOverrides, Rules};
use runlake_models::TypeOverride;
use runlake_store::schema::Table;
use runlake_store::settings::Settings;
use runlake_store::{Error, Result, View};

use self::bundle::Bundle;
use super::erased;
use super::identity::Marks;
use super::salvage::{Part, Parts};
use crate::legacy::old_identity::{AsWritten, OldIdentity, OldIds};

/// A longer record gets room for all the nodes that it can have.
const HUGE_BYTES: usize = 4 << 20;

/// Valid JSON, and where its nodes start in the parser's list.
struct Body<'a> {
    text: Cow<'a, str>,
    first_node: usize,
}

impl Body<'_> {
    fn json<'j>(&'j self, nodes: &'j [Node]) -> Json<'j> {
        Json::new(&self.text, &nodes[self.first_node..])
    }
}

pub(crate) struct Record<'a> {
    body: Body<'a>,
    /// The text before repair, if there was any.
    raw: Option<Cow<'a, str>>,
    /// The body under the name of the known type that it is like.
    retagged: Option<Box<Body<'static>>>,
    pub(crate) format: &'static dyn Format,
    pub(crate) custom: Option<&'a TypeOverride>,
    /// Of the record without its credentials, whatever the options and settings.
    pub(crate) marks: Marks,
}

/// A record that cannot be taken.
pub(crate) struct Refusal {
    pub(crate) reason: String,
    pub(crate) bytes: Vec<u8>,
    /// There if it is a valid object. It then keeps its place in the chain of ids, should it be taken later.
    pub(super) marks: Option<Marks>,
}

/// One thing that was found in an input.
pub(crate) struct Parsed<'a> {
    pub(crate) outcome: Result<Record<'a>, Refusal>,
    pub(super) line: u64,
    /// It shared its line with damage.
    pub(crate) is_salvaged: bool,
    /// How many irrelevant lines came just before it.
    pub(super) skipped: u32,
    /// What older versions knew it by. It is there only if the store may have such ids.
    pub(crate) old: Option<Box<OldIdentity>>,
}

impl Parsed<'_> {
    /// There if it is a valid object.
    pub(crate) fn marks(&self) -> Option<&Marks> {
        match &self.outcome {
            Ok(record) => Some(&record.marks),
            Err(refusal) => refusal.marks.as_ref(),
        }
    }
}

impl Record<'_> {
    /// The values of the `body` and `raw` columns.
    pub(crate) fn texts(&self) -> (&str, Option<&str>) {
        (&self.body.text, self.raw.as_deref())
    }

    pub(crate) fn body<'j>(&'j self, nodes: &'j [Node]) -> Json<'j> {
        self.body.json(nodes)
    }

    /// What its reader sees.
    pub(crate) fn json<'j>(&'j self, nodes: &'j [Node]) -> Json<'j> {
        self.retagged
            .as_ref()
            .map_or_else(|| self.body.json(nodes), |retagged| retagged.json(nodes))
    }

    /// The record as a collector takes it.
    pub(crate) fn recognised<'j>(&'j self, nodes: &'j [Node]) -> Recognised<'j> {
        Recognised {
            format: self.format,
            custom_type: self.custom,
            json: self.json(nodes),
            body: &self.body.text,
            raw: self.raw.as_deref(),
        }
    }
}

pub(crate) struct Parser<'a> {
    settings: &'a Settings,
    /// `None` for stored records, which have passed them, and for those that are only summed.
    fields: Option<&'a FieldOverrides>,
    pub(crate) nodes: Vec<Node>,
    pub(crate) found: Vec<Parsed<'a>>,
    pub(super) credentials: u64,
    /// The length of all the parts of bundles.
    pub(super) unbundled: usize,
    /// The rules of `fields` that named a field.
    pub(super) matched_fields: BTreeSet<&'a str>,
    /// The next record may be the first of its log.
    wants_name: bool,
    /// The older kinds of ids that the store may have.
    pub(super) old_ids: OldIds,
    /// Pointers or pruning may look inside a span's resource.
    pub(super) wants_all_nodes: bool,
    /// No line is passed over as irrelevant.
    pub(super) wants_all_lines: bool,
    /// Each member of a bundle needs a text of its own, and cannot be read where it lies.
    pub(super) wants_member_texts: bool,
    line: u64,
    /// The irrelevant lines since the last thing that was found.
    skipped: u32,
}

/// How far a parser had come.
#[derive(Clone, Copy)]
pub(super) struct Checkpoint {
    nodes: usize,
    found: usize,
    credentials: u64,
    unbundled: usize,
}

impl<'a> Parser<'a> {
    pub(crate) fn new(settings: &'a Settings, fields: Option<&'a FieldOverrides>) -> Self {
        Self {
            settings,
            fields,
            nodes: Vec::new(),
            found: Vec::new(),
            credentials: 0,
            unbundled: 0,
            matched_fields: BTreeSet::new(),
            wants_name: true,
            old_ids: OldIds::default(),
            wants_all_nodes: !settings.labels.is_empty() || !settings.types.is_empty(),
            wants_all_lines: true,
            wants_member_texts: true,
            line: 0,
            skipped: 0,
        }
    }

    /// Makes room for so many records, of so many bytes in all.
    pub(super) fn reserve(&mut self, records: usize, bytes: usize) {
        self.found.reserve(records);
        let nodes = bytes.min(HUGE_BYTES) / 8;
        // Growing a list copies all its room, even if it is empty.
        if self.nodes.is_empty() && self.nodes.capacity() < nodes {
            self.nodes = Vec::with_capacity(nodes);
        }
    }

    /// The next record may be the first of its log, and follows none of the lines that were passed over.
    pub(super) fn begin_piece(&mut self) {
        self.wants_name = true;
        self.skipped = 0;
    }

    pub(super) fn checkpoint(&self) -> Checkpoint {
        Checkpoint {
            nodes: self.nodes.len(),
            found: self.found.len(),
            credentials: self.credentials,
            unbundled: self.unbundled,
        }
    }

    /// Forgets all that it has found since `checkpoint`.
    pub(super) fn rewind(&mut self, checkpoint: Checkpoint) {
        self.nodes.truncate(checkpoint.nodes);
        self.found.truncate(checkpoint.found);
        self.credentials = checkpoint.credentials;
        self.unbundled = checkpoint.unbundled;
    }

    /// Passes over `line` if the format of the last record calls it irrelevant, and then returns that format's name.
    pub(super) fn skip_if_irrelevant(&mut self, line: &[u8]) -> Option<&'static str> {
        let last = self.found.last()?.outcome.as_ref().ok()?;
        // A torn line has lost an unknown end, and zeros may stand in place of many lines that a crash has lost.
        if !line.trim_ascii_end().ends_with(b"}")
            || !last.format.is_irrelevant(line, last.json(&self.nodes))
            || memchr::memchr(0, line).is_some()
        {
            return None;
        }
        self.skipped += 1;
        Some(last.format.name())
    }

    /// Adds each record in `bytes` to `found`: usually one, but a line may hold several and a record may be a bundle.
    pub(crate) fn parse(&mut self, bytes: &'a [u8], line: u64) {
        self.line = line;
        let before = self.found.len();
        // Room that is never written costs nothing, and growing the list of a huge record would hold it three times.
        if bytes.len() > HUGE_BYTES {
            self.nodes.try_reserve(bytes.len() / 5 * 4).ok();
        }
        let mut parts = Parts::new(bytes);
        while let Some(part) = parts.next(&mut self.nodes) {
            match part {
                Part::Object {
                    text,
                    first_node,
                    notes,
                } => self.accept(
                    Body {
                        text: text.into(),
                        first_node,
                    },
                    notes,
                    None,
                ),
                Part::Damage { bytes, reason } => self.refuse(reason, bytes, line),
            }
        }
        for parsed in &mut self.found[before..] {
            parsed.is_salvaged = parts.is_damaged && parsed.outcome.is_ok();
        }
    }

    pub(super) fn refuse(&mut self, reason: String, bytes: &[u8], line: u64) {
        let (clean, credentials) = match self.fields {
            Some(fields) => fields.apply_to_broken(bytes, Rules::Current),
            None => Default::default(),
        };
        self.credentials += credentials;
        self.found.push(Parsed {
            old: self.old_ids.identify_damage(bytes, &clean, self.fields),
            outcome: Err(Refusal {
                reason,
                bytes: clean,
                marks: None,
            }),
            line,
            is_salvaged: false,
            skipped: std::mem::take(&mut self.skipped),
        });
    }

    /// Parses text that was made from valid JSON.
    fn reparse(&mut self, text: String) -> (Body<'static>, json::Notes) {
        let first_node = self.nodes.len();
        match json::parse_record(&text, &mut self.nodes) {
            Ok(notes) => (
                Body {
                    text: text.into(),
                    first_node,
                },
                notes,
            ),
            Err(_) => self.reparse("{}".into()),
        }
    }

    fn accept(&mut self, mut body: Body<'a>, mut notes: json::Notes, bundle: Option<Bundle>) {
        let json = body.json(&self.nodes);
        let mut format = recognise(json);
        let is_described = || find_override(json, &self.settings.types).is_some();
        let mut refusal = format.refusal(json).filter(|_| !is_described());
        // The pointers of a user's type lead into the whole record.
        let stays_whole = bundle.is_some() || (format.name() == Wrapper.name() && is_described());
        match if stays_whole {
            None
        } else {
            format.unbundle(json)
        } {
            None => {}
            Some(Err(reason)) => refusal = Some(reason),
            Some(Ok(members)) => {
                let opened = self.open(format, &body, &notes, members);
                self.nodes.truncate(body.first_node);
                return self.accept_members(opened);
            }
        }
        let fields = self
            .fields
            .filter(|_| !bundle.is_some_and(|bundle| bundle.is_clean));
        let mut marks = match bundle.and_then(|bundle| bundle.content) {
            Some(content) => Marks::with_content(json, content, self.wants_name),
            None => Marks::of(json, notes.spaced, self.wants_name),
        };
        let edited = fields.and_then(|fields| fields.apply(json, &mut self.matched_fields));
        // An id that hashed a credential would let others test guesses of it.
        let clean = match fields {
            Some(fields) if *fields != FieldOverrides::new() => Rules::Current.clean(json),
            _ => edited.as_ref().map(|(text, _)| text.clone()),
        };
        let old = self.old_ids.identify(&AsWritten {
            json,
            marks: &marks,
            bundle: bundle.map(|bundle| bundle.v1_hashes),
            may_be_first: self.wants_name,
            is_searched: fields.is_some(),
            clean: clean.as_deref(),
        });
        if let Some(clean) = clean {
            marks = Marks::of(json::Parsed::new(&clean).root(), true, self.wants_name);
        }
        if let Some((text, credentials)) = edited {
            self.credentials += credentials;
            (body, notes) = self.reparse(text);
            format = recognise(body.json(&self.nodes));
        }
        let outcome = match refusal {
            Some(reason) => Err(Refusal {
                reason,
                bytes: body.text.as_bytes().into(),
                marks: Some(marks),
            }),
            None => {
                let mut raw = None;
                if !notes.repairs.is_empty() {
                    let repaired = self.reparse(json::splice(&body.text, &notes.repairs)).0;
                    raw = Some(std::mem::replace(&mut body, repaired).text);
                }
                self.wants_name = false;
                Ok(self.typed(body, raw, format, marks))
            }
        };
        self.found.push(Parsed {
            outcome,
            line: self.line,
            is_salvaged: false,
            skipped: std::mem::take(&mut self.skipped),
            old,
        });
    }

    /// Cuts what was erased from `view` out of the records that repeat it.
    pub(super) fn leave_out_erased(&mut self, view: &View) -> Result<()> {
        for place in 0..self.found.len() {
            let Ok(record) = &self.found[place].outcome else {
                continue;
            };
            let history = record.format.history(record.body.json(&self.nodes));
            let Some(list) = erased::without_erased(history, view)? else {
                continue;
            };
            let text = json::splice(&record.body.text, &[(history.span(), list)]);
            let format = record.format;
            let marks = record.marks.clone();
            let body = self.reparse(text).0;
            self.found[place].outcome = Ok(self.typed(body, None, format, marks));
        }
        Ok(())
    }

    /// What was found, less the refusals.
    pub(super) fn accepted(&self) -> impl Iterator<Item = &Record<'a>> {
        self.found
            .iter()
            .filter_map(|parsed| parsed.outcome.as_ref().ok())
    }

    /// `ids` are those of the accepted records. A version of one that was erased from `view` gets its tombstone instead.
    pub(super) fn mark_erased_versions(&self, ids: &mut [Id], view: &View) -> Result<()> {
        let tombstones = Vec::from_iter(
            self.accepted()
                .map(|record| erased::of_versions(record.format, record.body(&self.nodes))),
        );
        let erased = view.present(Table::Tombstones, tombstones.iter().flatten().copied())?;
        for (id, tombstone) in ids.iter_mut().zip(tombstones) {
            *id = tombstone
                .filter(|tombstone| erased.contains(tombstone))
                .unwrap_or(*id);
        }
        Ok(())
    }

    /// The records that the store holds as `documents`.
    pub(crate) fn stored(&mut self, documents: &'a [Document]) -> Result<Vec<Record<'a>>> {
        let mut records = Vec::with_capacity(documents.len());
        for Document {
            doc_id, body, raw, ..
        } in documents
        {
            let first_node = self.nodes.len();
            let is_object = |notes: &json::Notes| {
                notes.end == body.len() && notes.repairs.is_empty() && body.starts_with('{')
            };
            let notes = json::parse_record(body, &mut self.nodes)
                .ok()
                .filter(is_object);
            let notes = notes.ok_or_else(|| {
                Error::invalid(format!(
                    "the body of document {doc_id} is not a JSON object"
                ))
            })?;
            let body = Body {
                text: Cow::Borrowed(body),
                first_node,
            };
            let json = body.json(&self.nodes);
            let format = recognise(json);
            let marks = Marks::of(json, notes.spaced, false);
            records.push(self.typed(body, raw.as_deref().map(Cow::from), format, marks));
        }
        Ok(records)
    }

    /// Applies the user's types.
    fn typed(
        &mut self,
        body: Body<'a>,
        raw: Option<Cow<'a, str>>,
        mut format: &'static dyn Format,
        marks: Marks,
    ) -> Record<'a> {
        let json = body.json(&self.nodes);
        let custom = find_override(json, &self.settings.types);
        let like = custom
            .and_then(|custom| custom.like.as_deref())
            .and_then(|like| Some((like, with_type(like)?)));
        let mut retagged = None;
        if let Some((like, known)) = like {
            let tag = json.get(known.types().0);
            let field = known.types().0;
            let edit = if tag.exists() {
                (tag.span(), format!("\"{like}\""))
            } else {
                (1..1, format!("\"{field}\":\"{like}\","))
            };
            retagged = Some(Box::new(self.reparse(json::splice(&body.text, &[edit])).0));
            format = known;
        } else if custom.is_some() {
            format = &Generic;
        }
        Record {
            body,
            raw,
            retagged,
            format,
            custom,
            marks,
        }
    }
}
