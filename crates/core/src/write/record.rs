//! From the bytes of a record to something a reader can take: checked, cleaned and recognised.
//! Nothing here depends on other records, so it runs on any core.

use std::borrow::Cow;

use crate::id::Id;
use crate::readers::{self, Arrival, Format, Output, Wanted};
use crate::settings::{Settings, TypeOverride};
use runlake_models::json::{self, Json, Node};
use runlake_models::redact::FieldOverrides;

/// Valid JSON, and where its nodes start in the parser's list.
struct Text<'a> {
    text: Cow<'a, str>,
    first_node: usize,
}

impl Text<'_> {
    fn json<'j>(&'j self, nodes: &'j [Node]) -> Json<'j> {
        Json::new(&self.text, &nodes[self.first_node..])
    }
}

pub(super) struct Record<'a> {
    body: Text<'a>,
    /// The text before repair, if there was any.
    raw: Option<Cow<'a, str>>,
    /// The body under the name of the known type that it is like.
    retagged: Option<Box<Text<'static>>>,
    pub(super) format: &'static dyn Format,
    custom: Option<&'a TypeOverride>,
    /// A hash of the record as it arrived, whatever the options and settings.
    pub(super) content: Id,
    pub(super) is_its_content: bool,
    /// No wanted row can come from it. It only takes its place in its log.
    pub(super) is_unwanted: bool,
    /// Its own id, kept only for the first record of a piece.
    pub(super) id: Option<String>,
}

/// A record that cannot be taken.
#[derive(Default)]
pub(super) struct Refusal {
    pub(super) reason: String,
    pub(super) bytes: Vec<u8>,
}

impl Record<'_> {
    /// What its reader sees.
    pub(super) fn json<'j>(&'j self, nodes: &'j [Node]) -> Json<'j> {
        self.retagged
            .as_ref()
            .map_or_else(|| self.body.json(nodes), |retagged| retagged.json(nodes))
    }

    pub(super) fn read<'j>(
        &'j self,
        nodes: &'j [Node],
        arrival: Arrival,
        output: &mut Output<'j, '_>,
    ) {
        let json = self.json(nodes);
        output.begin(json, self.format.name(), arrival);
        match self.custom.filter(|custom| custom.like.is_none()) {
            Some(custom) => readers::read_by_pointers(json, custom, output),
            None => self.format.read(json, output),
        }
        output.end(
            &self.body.text,
            self.raw.as_deref(),
            self.custom.map(|custom| custom.name.as_str()),
        );
    }
}

pub(super) struct Parser<'a> {
    settings: &'a Settings,
    /// `None` where nothing of the text will be kept or shown.
    fields: Option<&'a FieldOverrides>,
    pub(super) nodes: Vec<Node>,
    pub(super) credentials: u64,
    /// The next record is to keep its id, since it may be the first of its log.
    pub(super) wants_id: bool,
    pub(super) wanted: Wanted,
}

impl<'a> Parser<'a> {
    pub(super) fn new(
        settings: &'a Settings,
        fields: Option<&'a FieldOverrides>,
        bytes: usize,
    ) -> Self {
        Self {
            settings,
            fields,
            nodes: Vec::with_capacity(bytes / 16),
            credentials: 0,
            wants_id: true,
            wanted: Wanted::Everything,
        }
    }

    /// Gives `found` each record in `bytes`: usually one, but a line may hold several and a record may be a bundle.
    pub(super) fn parse(
        &mut self,
        bytes: &'a [u8],
        found: &mut impl FnMut(Result<Record<'a>, Refusal>),
    ) {
        let mut rest = match simdutf8::compat::from_utf8(bytes) {
            Ok(text) => text,
            Err(error) => {
                return found(Err(self.refuse(
                    format!("invalid UTF-8 at byte {}", error.valid_up_to() + 1),
                    bytes,
                )));
            }
        };
        while !rest.is_empty() {
            let first_node = self.nodes.len();
            let notes = match json::parse(rest, &mut self.nodes) {
                Ok(notes) => notes,
                Err(error) => {
                    let excerpt = if error.is_beyond_limit() {
                        rest.floor_char_boundary(crate::source::EXCERPT_BYTES)
                    } else {
                        rest.len()
                    };
                    return found(Err(
                        self.refuse(error.to_string(), &rest.as_bytes()[..excerpt])
                    ));
                }
            };
            let (text, after) = rest.split_at(notes.end);
            let after = after.trim_start_matches([' ', '\t', '\r', ',', '\u{feff}', '\u{1e}']);
            if !text.starts_with('{') || !(after.is_empty() || after.starts_with('{')) {
                let reason = if text.starts_with('{') {
                    "text follows the JSON object on its line"
                } else {
                    "not a JSON object"
                };
                return found(Err(self.refuse(reason.into(), rest.as_bytes())));
            }
            self.accept(
                Text {
                    text: text.into(),
                    first_node,
                },
                notes,
                found,
            );
            rest = after;
        }
    }

    pub(super) fn refuse(&mut self, reason: String, bytes: &[u8]) -> Refusal {
        let (bytes, credentials) = self
            .fields
            .map_or_else(Default::default, |fields| fields.apply_to_broken(bytes));
        self.credentials += credentials;
        Refusal { reason, bytes }
    }

    /// Parses text that was made from valid JSON.
    fn reparse(&mut self, text: String) -> (Text<'static>, json::Notes) {
        let first_node = self.nodes.len();
        match json::parse(&text, &mut self.nodes) {
            Ok(notes) => (
                Text {
                    text: text.into(),
                    first_node,
                },
                notes,
            ),
            Err(_) => self.reparse("{}".into()),
        }
    }

    fn accept(
        &mut self,
        mut body: Text<'a>,
        mut notes: json::Notes,
        found: &mut impl FnMut(Result<Record<'a>, Refusal>),
    ) {
        let json = body.json(&self.nodes);
        let mut format = readers::recognise(json);
        let mut refusal = format
            .refusal(json)
            .filter(|_| readers::find_override(json, &self.settings.types).is_none());
        match format.unbundle(json) {
            None => {}
            Some(Err(reason)) => refusal = Some(reason),
            Some(Ok(parts)) => {
                self.nodes.truncate(body.first_node);
                for part in parts {
                    let (part, notes) = self.reparse(part);
                    self.accept(part, notes, found);
                }
                return;
            }
        }
        let only_calls = self.wanted == Wanted::Calls && self.settings.types.is_empty();
        if only_calls && !self.wants_id && refusal.is_none() && !format.concerns_calls(json) {
            return found(Ok(Record {
                is_unwanted: true,
                ..self.typed(body, None, format)
            }));
        }
        let content = if notes.spaced {
            Id::of(json::minify(&body.text, usize::MAX))
        } else {
            Id::of(&*body.text)
        };
        let is_its_content = format.is_its_content(json);
        let id = self
            .wants_id
            .then(|| format.id(json))
            .flatten()
            .map(Cow::into_owned);

        if let Some((text, credentials)) = self.fields.and_then(|fields| fields.apply(json)) {
            self.credentials += credentials;
            (body, notes) = self.reparse(text);
            format = readers::recognise(body.json(&self.nodes));
        }
        if let Some(reason) = refusal {
            return found(Err(Refusal {
                reason,
                bytes: body.text.as_bytes().into(),
            }));
        }
        let mut raw = None;
        if !notes.repairs.is_empty() {
            let repaired = self.reparse(json::splice(&body.text, &notes.repairs)).0;
            raw = Some(std::mem::replace(&mut body, repaired).text);
        }
        self.wants_id = false;
        found(Ok(Record {
            content,
            is_its_content,
            id,
            ..self.typed(body, raw, format)
        }));
    }

    /// A record as the store holds it. `None` if `body` is not a JSON object.
    pub(super) fn stored(&mut self, body: &'a str, raw: Option<&'a str>) -> Option<Record<'a>> {
        let first_node = self.nodes.len();
        json::parse(body, &mut self.nodes).ok().filter(|notes| {
            notes.end == body.len() && notes.repairs.is_empty() && body.starts_with('{')
        })?;
        let body = Text {
            text: body.into(),
            first_node,
        };
        let format = readers::recognise(body.json(&self.nodes));
        Some(self.typed(body, raw.map(Cow::from), format))
    }

    /// Applies the user's types.
    fn typed(
        &mut self,
        body: Text<'a>,
        raw: Option<Cow<'a, str>>,
        mut format: &'static dyn Format,
    ) -> Record<'a> {
        let json = body.json(&self.nodes);
        let custom = readers::find_override(json, &self.settings.types);
        let like = custom
            .and_then(|custom| custom.like.as_deref())
            .and_then(|like| Some((like, readers::with_type(like)?)));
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
            format = &readers::Generic;
        }
        Record {
            body,
            raw,
            retagged,
            format,
            custom,
            content: Id::default(),
            is_its_content: true,
            is_unwanted: false,
            id: None,
        }
    }
}
