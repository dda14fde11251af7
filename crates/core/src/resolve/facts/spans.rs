//! Which spans of a trace are calls.
//!
//! Wrappers often repeat the sum of the calls below them, so a span with usage is a call only if
//! nothing below it has any, or if response ids prove that it is a call of its own.
//!
//! Each span is a node that remembers what lies below it and what it hands down. A new span changes
//! the sums of its ancestors, and reaches descendants only if it has something new to hand them.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{Facts, Filed};
use crate::Result;
use crate::id::Id;
use crate::resolve::{Changes, with_labels};
use crate::schema::{Flags, Sighting, TieKind, Trust, is_default};
use crate::store::{ById, View};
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
    /// The rows that it gave, which inherit labels.
    #[serde(skip_serializing_if = "is_default")]
    pub messages: Vec<Id>,
    #[serde(skip_serializing_if = "is_default")]
    pub tool_calls: Vec<Id>,
    pub doc_id: Id,
}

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
            ..Self::default()
        }
    }

    fn has_failed(&self) -> bool {
        self.sighting
            .as_ref()
            .is_some_and(|sighting| sighting.has_failed())
    }

    fn tokens(&self) -> Option<i64> {
        self.sighting.as_ref()?.total()
    }

    /// Shared by the model calls of a trace that name the same response.
    fn response_key(&self) -> Option<Id> {
        let response_id = self
            .sighting
            .as_ref()?
            .response_id
            .as_ref()
            .filter(|_| self.role == Role::ModelCall)?;
        Some(Id::of("response").and(&*self.trace).and(response_id))
    }
}

/// Sums over the calls in a part of a trace.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Counted {
    calls: i64,
    tokens: i64,
    /// Those among `calls` without a response id.
    unnamed: i64,
    /// Calls without counts, which are not among `calls`.
    uncounted: i64,
    /// Nor are requests that failed.
    #[serde(skip_serializing_if = "is_default")]
    failed: i64,
}

impl Counted {
    fn add(&mut self, other: Self, sign: i64) {
        self.calls += sign * other.calls;
        self.tokens = self.tokens.saturating_add(sign * other.tokens);
        self.unnamed += sign * other.unnamed;
        self.uncounted += sign * other.uncounted;
        self.failed += sign * other.failed;
    }
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Below {
    all: Counted,
    /// Without those under a tool: a tool that runs inside a model's span makes calls of its own.
    direct: Counted,
}

/// What a span gets from those above it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Inherited {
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
struct Node {
    id: Id,
    /// `None` while only its children have arrived.
    span: Option<Span>,
    #[serde(skip_serializing_if = "is_default")]
    below: Below,
    #[serde(skip_serializing_if = "is_default")]
    is_call: bool,
    /// What its parent's `below` holds for it.
    #[serde(skip_serializing_if = "is_default")]
    passed_up: Below,
    /// What its children have inherited.
    #[serde(skip_serializing_if = "is_default")]
    handed_down: Inherited,
}

fn children_key(parent: Id) -> Id {
    parent.and("children")
}

impl Filed for Node {
    fn id(&self) -> Id {
        self.id
    }

    fn keys(&self) -> Vec<Id> {
        let response = self.span.as_ref().and_then(Span::response_key);
        self.parent()
            .map(children_key)
            .into_iter()
            .chain(response)
            .collect()
    }
}

impl Node {
    fn parent(&self) -> Option<Id> {
        self.span.as_ref()?.parent
    }

    /// `shares_response` if another span of the trace names the same response.
    fn is_call(&self, shares_response: bool) -> bool {
        let Some(span) = self.span.as_ref().filter(|span| span.sighting.is_some()) else {
            return false;
        };
        let below = self.below.direct;
        match span.tokens() {
            None if span.has_failed() => below == Counted::default(),
            None => below.calls == 0 && below.uncounted == 0,
            Some(_) if span.role != Role::ModelCall => self.below.all.calls == 0,
            Some(_) if below.calls == 0 => true,
            Some(tokens) => {
                let is_their_sum = below.calls > 1 && tokens == below.tokens;
                span.response_key().is_some()
                    && below.unnamed == 0
                    && !shares_response
                    && !is_their_sum
            }
        }
    }

    fn to_pass_up(&self) -> Below {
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

    fn to_hand_down(&self, inherited: &Inherited) -> Inherited {
        let Some(span) = &self.span else {
            return Inherited::default();
        };
        let exceeds = !self.is_call && span.tokens() > Some(self.below.all.tokens);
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

pub(in crate::resolve) fn resolve(
    view: &View,
    spans: Vec<Span>,
    changes: &mut Changes,
) -> Result<()> {
    if spans.is_empty() {
        return Ok(());
    }
    let mut nodes = Facts::<Node>::new(view);
    nodes.load(
        spans
            .iter()
            .flat_map(|span| [Some(span.id), span.response_key()])
            .flatten(),
    )?;
    let mut touched = ById::<()>::default();
    let mut responses = ById::<()>::default();
    for span in spans {
        touched.insert(span.id, ());
        responses.extend(span.response_key().map(|key| (key, ())));
        add(&mut nodes, span);
    }
    for key in responses.into_keys() {
        touched.extend(nodes.under(key)?.into_iter().map(|id| (id, ())));
    }
    add_ancestors(&mut nodes, &mut touched)?;
    let order = children_first(&nodes, &touched);
    pass_up(&mut nodes, &order)?;
    hand_down(&mut nodes, order.into_iter().rev().collect(), &mut touched)?;

    let nothing = Inherited::default();
    for node in touched.keys().filter_map(|id| nodes.get(*id)) {
        let parent = node.parent().and_then(|parent| nodes.get(parent));
        emit(
            node,
            parent.map_or(&nothing, |parent| &parent.handed_down),
            changes,
        );
    }
    nodes.save(&mut changes.facts)
}

/// Of a span that is delivered again, the copy with the most tokens stays.
fn add(nodes: &mut Facts<Node>, mut span: Span) {
    let Some(old) = nodes.get(span.id) else {
        return nodes.put(Node {
            id: span.id,
            span: Some(span),
            ..Node::default()
        });
    };
    if let Some(known) = &old.span {
        let rank = |span: &Span| {
            (
                span.tokens(),
                span.sighting.as_ref().map(|one| Reverse(one.trust)),
                span.labels.as_ref().map(|labels| labels.len()),
                Reverse(span.doc_id),
            )
        };
        if rank(known) >= rank(&span) {
            return;
        }
        // Its place in the tree stays, since its sums are already there.
        span.parent = known.parent;
    }
    nodes.put(Node {
        span: Some(span),
        handed_down: old.handed_down.clone(),
        ..*old
    });
}

/// Loads the ancestors of `touched` and adds them to it. One that has not arrived gets an empty node.
fn add_ancestors(nodes: &mut Facts<Node>, touched: &mut ById<()>) -> Result<()> {
    let mut done = 0;
    while done < touched.len() {
        let parents: Vec<Id> = touched[done..]
            .keys()
            .filter_map(|id| nodes.get(*id)?.parent())
            .collect();
        done = touched.len();
        nodes.load(parents.iter().copied())?;
        for parent in parents {
            if nodes.get(parent).is_none() {
                nodes.put(Node {
                    id: parent,
                    ..Node::default()
                });
            }
            touched.insert(parent, ());
        }
    }
    Ok(())
}

/// All of `touched`, children before their parents, and those that form a cycle last.
fn children_first(nodes: &Facts<Node>, touched: &ById<()>) -> Vec<Id> {
    let parent = |id: Id| nodes.get(id)?.parent();
    let mut waiting = HashMap::<Id, usize>::default();
    for parent in touched.keys().filter_map(|id| parent(*id)) {
        *waiting.entry(parent).or_default() += 1;
    }
    let mut order: Vec<Id> = touched
        .keys()
        .copied()
        .filter(|id| !waiting.contains_key(id))
        .collect();
    let mut next = 0;
    while let Some(&id) = order.get(next) {
        if let Some(parent) = parent(id)
            && let Some(children) = waiting.get_mut(&parent)
        {
            *children -= 1;
            if *children == 0 {
                order.push(parent);
            }
        }
        next += 1;
    }
    order.extend(
        touched
            .keys()
            .filter(|id| waiting.get(id).is_some_and(|children| *children > 0)),
    );
    order
}

fn pass_up(nodes: &mut Facts<Node>, order: &[Id]) -> Result<()> {
    let mut done = foldhash::HashSet::default();
    for &id in order {
        done.insert(id);
        let wraps_calls = nodes.get(id).filter(|node| node.below.direct.calls > 0);
        let shares_response = match wraps_calls.and_then(|node| node.span.as_ref()?.response_key())
        {
            Some(key) => nodes.under(key)?.iter().any(|other| *other != id),
            None => false,
        };
        let Some(node) = nodes.get(id) else { continue };
        let is_call = node.is_call(shares_response);
        if is_call != node.is_call
            && let Some(node) = nodes.amend(id)
        {
            node.is_call = is_call;
        }
        let Some(node) = nodes.get(id) else { continue };
        let before = node.passed_up;
        let after = node.to_pass_up();
        // A parent that came before its child closes a cycle, which is cut here.
        let Some(parent) = node
            .parent()
            .filter(|parent| before != after && !done.contains(parent))
        else {
            continue;
        };
        if let Some(node) = nodes.amend(id) {
            node.passed_up = after;
        }
        if let Some(parent) = nodes.amend(parent) {
            for (passed, sign) in [(before, -1), (after, 1)] {
                parent.below.all.add(passed.all, sign);
                parent.below.direct.add(passed.direct, sign);
            }
        }
    }
    Ok(())
}

/// Starts from `wave`, in which parents come before their children, and adds all that it reaches to `touched`.
fn hand_down(nodes: &mut Facts<Node>, mut wave: Vec<Id>, touched: &mut ById<()>) -> Result<()> {
    let nothing = Inherited::default();
    while !wave.is_empty() {
        let mut changed = Vec::new();
        for id in wave.drain(..) {
            let Some(node) = nodes.get(id) else { continue };
            let parent = node.parent().and_then(|parent| nodes.get(parent));
            let handed = node.to_hand_down(parent.map_or(&nothing, |parent| &parent.handed_down));
            if handed != node.handed_down
                && let Some(node) = nodes.amend(id)
            {
                node.handed_down = handed;
                changed.push(children_key(id));
            }
        }
        nodes.load(changed.iter().copied())?;
        for key in changed {
            // The children that were touched before have just had their turn.
            wave.extend(
                nodes
                    .under(key)?
                    .into_iter()
                    .filter(|child| touched.insert(*child, ()).is_none()),
            );
        }
    }
    Ok(())
}

fn emit(node: &Node, inherited: &Inherited, changes: &mut Changes) {
    let Some(span) = &node.span else { return };
    let session = inherited
        .session
        .as_ref()
        .filter(|_| span.session.is_none());
    if let Some(labels) = &inherited.labels {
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

    let Some(mut sighting) = span.sighting.clone() else {
        return;
    };
    let tokens = span.tokens();
    let is_call = node.is_call && (tokens.is_some() || span.has_failed() || !inherited.is_counted);
    if !is_call {
        // A wrapper around one call may know more of it, such as its cost.
        let below = node.below.direct;
        let wraps_one =
            span.role == Role::ModelCall && below.calls == 1 && tokens == Some(below.tokens);
        if !wraps_one {
            return changes.sightings.remove(sighting.id);
        }
        sighting.trust = Trust::Hearsay;
        sighting.source = format!("{} (wrapper)", sighting.source).into();
    }
    if let Some(labels) = &inherited.labels {
        sighting.labels = with_labels(&sighting.labels, labels);
    }
    if let Some(session) = session {
        sighting
            .ties
            .add(TieKind::Session, Id::of(&**session), Id::default());
    }
    let lacks_model = sighting.model.is_none() || sighting.flags.has(Flags::MODEL_GIVEN);
    if lacks_model && inherited.model.is_some() {
        sighting.model = inherited.model.clone();
        sighting.flags.set(Flags::MODEL_GIVEN, false);
    }
    sighting
        .flags
        .set(Flags::AGGREGATE, span.role != Role::ModelCall);
    sighting
        .flags
        .set(Flags::PARENT_EXCEEDS, inherited.is_exceeded);
    changes.sightings.replace(sighting);
}
