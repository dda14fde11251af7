//! One span as a node of its trace: what it decides, passes up, hands down and emits.

use serde::{Deserialize, Serialize};

use crate::facts::{Changes, Payload};
use crate::id::Id;
use crate::pack::{pack_fields, pack_numbers};
use crate::rows::{Flags, Sighting, TieKind, Trust, is_default, with_labels};
use crate::text::Text;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Role {
    ModelCall,
    Tool,
    /// An agent, chain or other wrapper.
    #[default]
    Other,
}

/// What a reader says of a span.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Span {
    pub trace: Text,
    /// Its own node and its parent's, by [`node_id`].
    pub id: Id,
    pub parent: Option<Id>,
    pub role: Role,
    /// The call that it is, unless spans below it show otherwise. It may have no counts.
    #[serde(skip_serializing_if = "is_default")]
    pub sighting: Option<Box<Sighting>>,
    /// What it says that holds for the spans below it too.
    #[serde(skip_serializing_if = "is_default")]
    pub session: Option<Text>,
    #[serde(skip_serializing_if = "is_default")]
    pub model: Option<Text>,
    #[serde(skip_serializing_if = "is_default")]
    pub labels: Option<Text>,
    /// Its labels were erased. It takes none from above, where they may be another customer's.
    #[serde(skip_serializing_if = "is_default")]
    pub is_unlabelled: bool,
    /// The rows that it gave, which inherit labels.
    #[serde(skip_serializing_if = "is_default")]
    pub messages: Vec<Id>,
    #[serde(skip_serializing_if = "is_default")]
    pub tool_calls: Vec<Id>,
    pub doc_id: Id,
    /// The ids of its node and its parent's are not made from `trace`, so a span of another trace could name them.
    #[serde(skip)]
    pub may_leave_trace: bool,
    /// It says nothing of its node, and only has that one hand its labels to its rows again.
    #[serde(skip)]
    pub is_mention: bool,
}

pack_numbers! {
    Role: |role| role as i64, |number| [Role::ModelCall, Role::Tool, Role::Other][number as usize];
}

pack_fields!(
    Span: trace, id, parent, role, sighting, session, model, labels, is_unlabelled, messages, tool_calls, doc_id, may_leave_trace, is_mention);

pub(crate) fn node_id(trace: &str, span: &str) -> Id {
    Id::of("span").and(trace).and(span)
}

impl Span {
    /// Stands in for an ancestor that only its descendant names, until that arrives itself.
    pub(crate) fn placeholder(id: Id, parent: Option<Id>) -> Self {
        Self {
            id,
            parent,
            doc_id: Id::from_bits(u128::MAX),
            may_leave_trace: true,
            ..Self::default()
        }
    }

    /// By which it finds the nodes that it bears on.
    pub fn keys(&self) -> impl Iterator<Item = Id> {
        let is_loose = self.parent.is_none() && self.sighting.is_some();
        let wrappers = is_loose.then(|| loose_key(&self.trace, Role::Other));
        [Some(self.id), self.parent, self.response_key(), wrappers]
            .into_iter()
            .flatten()
    }

    fn has_failed(&self) -> bool {
        self.sighting
            .as_ref()
            .is_some_and(|sighting| sighting.has_failed())
    }

    pub(super) fn tokens(&self) -> Option<i64> {
        self.sighting.as_ref()?.total()
    }

    fn output(&self) -> i64 {
        self.sighting
            .as_ref()
            .and_then(|sighting| sighting.output)
            .unwrap_or(0)
    }

    /// Whether all of `other` happened while this span was open.
    pub(super) fn encloses(&self, other: &Self) -> bool {
        let times = |span: &Self| {
            span.sighting
                .as_ref()
                .and_then(|one| one.created_at.zip(one.ended_at))
        };
        times(self)
            .zip(times(other))
            .is_some_and(|(outer, inner)| outer.0 <= inner.0 && inner.1 <= outer.1)
    }

    /// Shared by the model calls of a trace that name the same response.
    pub(super) fn response_key(&self) -> Option<Id> {
        if self.role != Role::ModelCall {
            return None;
        }
        let response_id = self.sighting.as_ref()?.response_id.as_ref()?;
        Some(Id::of("response").and(&*self.trace).and(response_id))
    }
}

/// Sums over the calls in a part of a trace.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Counted {
    pub(super) calls: i64,
    tokens: i64,
    /// Those among `calls` without a response id.
    unnamed: i64,
    /// Those among `calls` without output, such as embeddings.
    #[serde(skip_serializing_if = "is_default")]
    silent: i64,
    /// Calls without counts, which are not among `calls`.
    uncounted: i64,
    /// Nor are requests that failed.
    #[serde(skip_serializing_if = "is_default")]
    failed: i64,
}

impl Counted {
    pub(super) fn add(&mut self, other: Self, sign: i64) {
        self.calls += sign * other.calls;
        self.tokens = self.tokens.saturating_add(sign * other.tokens);
        self.unnamed += sign * other.unnamed;
        self.silent += sign * other.silent;
        self.uncounted += sign * other.uncounted;
        self.failed += sign * other.failed;
    }
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Below {
    pub(super) all: Counted,
    /// Without those under a tool: a tool that runs inside a model's span makes calls of its own.
    pub(super) direct: Counted,
}

/// What a span gets from those above it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Inherited {
    #[serde(skip_serializing_if = "is_default")]
    session: Option<Text>,
    #[serde(skip_serializing_if = "is_default")]
    model: Option<Text>,
    #[serde(skip_serializing_if = "is_default")]
    labels: Option<Text>,
    /// One of them reports more tokens than the calls below it have.
    #[serde(skip_serializing_if = "is_default")]
    is_exceeded: bool,
    /// One of them is a model call with counts, with no tool in between.
    #[serde(skip_serializing_if = "is_default")]
    is_counted: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Node {
    pub(super) id: Id,
    /// `None` while only its children have arrived.
    pub(super) span: Option<Span>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) below: Below,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) is_call: bool,
    /// What its parent's `below` holds for it.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) passed_up: Below,
    /// What its children have inherited.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) handed_down: Inherited,
    /// There in place of the span's sighting, while that is a row of `sightings`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) emitted: Option<Emitted>,
}

/// Which sighting is a span's, and what the span says itself of the fields that it may inherit.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Emitted {
    pub(super) id: Id,
    labels: Text,
    model: Option<Text>,
    flags: Flags,
    /// How many of the ties are its own.
    ties: usize,
    /// What the node is filed under, until it is saved.
    #[serde(skip)]
    response_key: Option<Id>,
}

pub(super) fn children_key(parent: Id) -> Id {
    parent.and("children")
}

/// Finds the model calls, or the other spans with counts, that a trace has without a parent.
pub(super) fn loose_key(trace: &str, role: Role) -> Id {
    Id::of("loose")
        .and(trace)
        .and([u8::from(role == Role::ModelCall)])
}

impl Payload for Node {
    fn id(&self) -> Id {
        self.id
    }

    fn keys(&self) -> Vec<Id> {
        let response = match &self.emitted {
            Some(emitted) => emitted.response_key,
            None => self.span.as_ref().and_then(Span::response_key),
        };
        let place = self.span.as_ref().and_then(|span| match span.parent {
            Some(parent) => Some(children_key(parent)),
            None if span.sighting.is_some() || self.emitted.is_some() => {
                Some(loose_key(&span.trace, span.role))
            }
            None => None,
        });
        place.into_iter().chain(response).collect()
    }
}

impl Node {
    pub(super) fn parent(&self) -> Option<Id> {
        self.span.as_ref()?.parent
    }

    /// `shares_response` if another span of the trace names the same response.
    pub(super) fn is_call(&self, shares_response: bool) -> bool {
        let Some(span) = self.span.as_ref().filter(|span| span.sighting.is_some()) else {
            return false;
        };
        let below = self.below.direct;
        match span.tokens() {
            None if span.has_failed() => below == Counted::default(),
            None if span.role != Role::ModelCall => self.below.all == Counted::default(),
            None => below.calls == 0 && below.uncounted == 0,
            Some(_) if span.role != Role::ModelCall => self.below.all.calls == 0,
            Some(_) if below.calls == 0 => true,
            // A reply is no sum of embeddings, unless it has just their input.
            Some(tokens)
                if below.silent == below.calls
                    && span.output() > 0
                    && tokens - span.output() != below.tokens =>
            {
                true
            }
            Some(tokens) => {
                let is_their_sum = below.calls > 1 && tokens == below.tokens;
                span.response_key().is_some()
                    && below.unnamed == 0
                    && !shares_response
                    && !is_their_sum
            }
        }
    }

    pub(super) fn to_pass_up(&self) -> Below {
        let mut passed = self.below;
        let Some(span) = &self.span else {
            return passed;
        };
        if self.is_call {
            let own = match span.tokens() {
                Some(tokens) => Counted {
                    calls: 1,
                    tokens,
                    unnamed: span.response_key().is_none().into(),
                    silent: (span.output() == 0).into(),
                    ..Counted::default()
                },
                None => Counted {
                    uncounted: (!span.has_failed()).into(),
                    failed: span.has_failed().into(),
                    ..Counted::default()
                },
            };
            passed.all.add(own, 1);
            passed.direct.add(own, 1);
        }
        if span.role == Role::Tool {
            passed.direct = Counted::default();
        }
        passed
    }

    pub(super) fn to_hand_down(&self, inherited: &Inherited) -> Inherited {
        let Some(span) = &self.span else {
            return Inherited::default();
        };
        let exceeds = !self.is_call
            && !span.restates_one(self.below)
            && span.tokens() > Some(self.below.all.tokens);
        Inherited {
            session: span.session.clone().or_else(|| inherited.session.clone()),
            model: span.model.clone().or_else(|| inherited.model.clone()),
            labels: match (&span.labels, &inherited.labels) {
                (Some(own), Some(more)) => Some(with_labels(own, more)),
                (own, more) => own.clone().or(more.clone()),
            },
            is_exceeded: inherited.is_exceeded || exceeds,
            is_counted: match span.role {
                Role::ModelCall => inherited.is_counted || span.tokens().is_some(),
                Role::Tool => false,
                Role::Other => inherited.is_counted,
            },
        }
    }
}

impl Node {
    /// Gives the span its sighting again, as it was before it inherited anything.
    pub(super) fn take_back(&mut self, mut sighting: Sighting) {
        if let Some((span, own)) = self.span.as_mut().zip(self.emitted.take()) {
            sighting.call = None;
            sighting.labels = own.labels;
            sighting.model = own.model;
            sighting.flags = own.flags;
            sighting.ties.0.truncate(own.ties);
            span.sighting = Some(sighting.into());
        }
    }

    /// Adds what follows from the node to `changes`. After this it is only fit to be saved.
    pub(super) fn emit(&mut self, inherited: &Inherited, changes: &mut Changes) {
        let Some(span) = &mut self.span else { return };
        if let Some(labels) = span.labels_from(inherited) {
            for &id in span.messages.iter().chain(&span.tool_calls) {
                changes
                    .labels
                    .insert(id, (span.trace.clone(), labels.clone()));
            }
            for &id in &span.messages {
                changes.messages.touch(id);
            }
            for &id in &span.tool_calls {
                changes.tool_calls.touch(id);
            }
        }

        let tokens = span.tokens();
        let is_call =
            self.is_call && (tokens.is_some() || span.has_failed() || !inherited.is_counted);
        let response_key = span.response_key();
        let restates_one = span.restates_one(self.below);
        let Some(mut sighting) = span.sighting.take() else {
            return;
        };
        if is_call {
            self.emitted = Some(Emitted {
                id: sighting.id,
                labels: sighting.labels.clone(),
                model: sighting.model.clone(),
                flags: sighting.flags,
                ties: sighting.ties.0.len(),
                response_key,
            });
        } else {
            // A wrapper around one call may know more of it, such as its cost.
            if !restates_one {
                changes.sightings.remove(sighting.id);
                span.sighting = Some(sighting);
                return;
            }
            span.sighting = Some(sighting.clone());
            sighting.trust = Trust::Hearsay;
            sighting.source = format!("{} (wrapper)", sighting.source).into();
        }
        span.inherit(inherited, &mut sighting);
        changes.sightings.replace(sighting);
    }
}

impl Span {
    /// Whether it is a second report of the only call below it: it has the same sum, or its producer links the two.
    fn restates_one(&self, below: Below) -> bool {
        let is_linked = self
            .sighting
            .as_ref()
            .is_some_and(|one| one.link.is_some() && one.total().is_some());
        self.role == Role::ModelCall
            && below.direct.calls == 1
            && (is_linked || self.tokens() == Some(below.direct.tokens))
    }

    fn labels_from<'i>(&self, inherited: &'i Inherited) -> Option<&'i Text> {
        if self.is_unlabelled {
            None
        } else {
            inherited.labels.as_ref()
        }
    }

    fn inherit(&self, inherited: &Inherited, sighting: &mut Sighting) {
        if let Some(labels) = self.labels_from(inherited) {
            sighting.labels = with_labels(&sighting.labels, labels);
        }
        if let Some(session) = inherited.session.as_ref()
            && self.session.is_none()
        {
            sighting
                .ties
                .add(TieKind::Session, Id::of(&**session), Id::default());
        }
        let lacks_model = sighting.model.is_none() || sighting.flags.has(Flags::MODEL_GIVEN);
        if lacks_model && let Some(model) = self.model.as_ref().or(inherited.model.as_ref()) {
            sighting.model = Some(model.clone());
            sighting.flags.set(Flags::MODEL_GIVEN, false);
        }
        sighting
            .flags
            .set(Flags::AGGREGATE, self.role != Role::ModelCall);
        sighting
            .flags
            .set(Flags::PARENT_EXCEEDS, inherited.is_exceeded);
    }
}
