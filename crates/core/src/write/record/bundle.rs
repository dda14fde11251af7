//! Opening a record that holds many, such as an OTLP request with its spans, so that each is taken by itself.

use std::borrow::Cow;

use runlake_formats::id::Id;
use runlake_formats::reader::{Format, Member};
use runlake_json::json::{self, Node};
use runlake_json::redact::{FieldOverrides, Rules};

use super::{Body, Parser};

/// What a record has from the bundle that it came in.
#[derive(Clone, Copy)]
pub(super) struct Bundle {
    /// The hashes that format version 1 may have known it by.
    pub(super) v1_hashes: [Id; 2],
    /// The rules for fields change nothing in it.
    pub(super) is_clean: bool,
    /// The hash of a record that has no text of its own.
    pub(super) content: Option<Id>,
}

/// The records of a bundle, free of the bundle's own nodes.
pub(super) struct Opened<'a> {
    bundle: Bundle,
    is_spaced: bool,
    members: Vec<OpenMember<'a>>,
    nodes: Vec<Node>,
}

enum OpenMember<'a> {
    Unparsed(String),
    /// Its nodes are among those of the [`Opened`]. With a hash of its content, it lies in the text of its bundle.
    Listed(Body<'a>, Option<Id>),
}

impl<'a> Parser<'a> {
    pub(super) fn open(
        &self,
        format: &dyn Format,
        body: &Body<'a>,
        notes: &json::Notes,
        members: Vec<Member>,
    ) -> Opened<'a> {
        let json = body.json(&self.nodes);
        let v1_hashes = self.old_ids.bundle_hashes(json, notes.spaced);
        let is_clean = self.fields.is_none_or(|fields| {
            *fields == FieldOverrides::new()
                && Rules::Current.clean(json).is_none()
                && !self.old_ids.second_rules_change(json)
        });
        let unlisted = if is_clean && !self.wants_all_nodes {
            format.shared_field()
        } else {
            None
        };
        let in_place = match body.text {
            Cow::Borrowed(text) if is_clean && !self.wants_member_texts && !notes.spaced => {
                Some(text)
            }
            _ => None,
        };
        // Each member has its own copy of the nodes that they share.
        let mut nodes = Vec::with_capacity(json.node_count() * 5 / 4);
        let list = |member| match member {
            Member::Joined(joined) if notes.repairs.is_empty() => {
                let first_node = nodes.len();
                if let Some(text) = in_place
                    && joined.list_in_place(unlisted, &mut nodes)
                {
                    let text = text.into();
                    let content = Id::of_parts(joined.parts());
                    return OpenMember::Listed(Body { text, first_node }, Some(content));
                }
                joined.list(unlisted, &mut nodes);
                let text = joined.text().into();
                OpenMember::Listed(Body { text, first_node }, None)
            }
            member => OpenMember::Unparsed(member.into_text()),
        };
        let members = members.into_iter().map(list).collect();
        Opened {
            bundle: Bundle {
                v1_hashes,
                is_clean,
                content: None,
            },
            is_spaced: notes.spaced,
            members,
            nodes,
        }
    }

    pub(super) fn accept_members(&mut self, opened: Opened<'a>) {
        let start = self.nodes.len();
        self.nodes.extend(opened.nodes);
        for member in opened.members {
            let mut bundle = opened.bundle;
            let (body, notes) = match member {
                OpenMember::Unparsed(text) => self.reparse(text),
                OpenMember::Listed(mut body, content) => {
                    body.first_node += start;
                    bundle.content = content;
                    let notes = json::Notes {
                        spaced: opened.is_spaced,
                        ..json::Notes::default()
                    };
                    (body, notes)
                }
            };
            if let Cow::Owned(text) = &body.text {
                self.unbundled += text.len();
            }
            self.accept(body, notes, Some(bundle));
        }
    }
}
