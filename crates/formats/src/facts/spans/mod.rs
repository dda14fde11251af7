//! Which spans of a trace are calls.
//!
//! Wrappers often repeat the sum of the calls below them, so a span with usage is a call only if
//! nothing below it has any, or if response ids prove that it is a call of its own.
//!
//! Each span is a node that remembers what lies below it and what it hands down. A new span changes
//! the sums of its ancestors, and reaches descendants only if it has something new to hand them.

mod node;

use std::cmp::Reverse;

use foldhash::HashMap;
use rayon::prelude::*;

pub(crate) use self::node::node_id;
use self::node::{Inherited, Node, children_key, loose_key};
pub use self::node::{Role, Span};
use super::working_set::Facts;
use super::{Changes, FactError, Find, Lookup, Result};
use crate::id::Id;
use crate::rows::Sighting;

/// The nodes of a commit, each at a place that stays. Those that are calls get their sightings back as they are read.
struct Trees {
    facts: Facts<Node>,
    sightings: Box<dyn Find<Sighting>>,
    /// By place.
    visits: Vec<Visit>,
    /// The places of the nodes that are decided again.
    touched: Vec<usize>,
}

/// What the walk knows of a node.
#[derive(Clone, Default)]
struct Visit {
    /// Only such a node can have children that are not at hand.
    is_stored: bool,
    is_touched: bool,
    /// The place of its parent, once it is touched.
    parent: Option<usize>,
    /// How many of its touched children have yet to pass up.
    waiting: usize,
    has_passed_up: bool,
}

pub(super) fn resolve(spans: Vec<Span>, store: &dyn Lookup, changes: &mut Changes) -> Result<()> {
    if spans.is_empty() {
        return Ok(());
    }
    let walk = |spans| Trees::walked(store, spans);
    let shards = by_trace(spans, store.spans_per_shard()).into_par_iter();
    for mut trees in shards.map(walk).collect::<Result<Vec<_>>>()? {
        for place in std::mem::take(&mut trees.touched) {
            let inherited = trees.inherited(place).cloned().unwrap_or_default();
            // Whether it keeps its sighting itself may change, even if nothing else does.
            trees.amend(place).emit(&inherited, changes);
        }
        trees.facts.save(changes)?;
    }
    Ok(())
}

/// A shard for each core, if there are enough. No two have spans of one tree.
fn by_trace(spans: Vec<Span>, per_shard: usize) -> Vec<Vec<Span>> {
    let count = rayon::current_num_threads().min(spans.len() / per_shard);
    if count < 2 || spans.iter().any(|span| span.may_leave_trace) {
        return vec![spans];
    }
    let mut shards = Vec::from_iter((0..count).map(|_| Vec::with_capacity(spans.len() / count)));
    for span in spans {
        shards[Id::of(&*span.trace).prefix() as usize % count].push(span);
    }
    shards
}

impl Trees {
    /// With `spans` added, and all that they bear on decided again.
    fn walked(store: &dyn Lookup, spans: Vec<Span>) -> Result<Self> {
        let mut trees = Self {
            facts: Facts::new(store),
            sightings: store.sightings(),
            visits: Vec::new(),
            touched: Vec::new(),
        };
        trees.load(spans.iter().flat_map(Span::keys))?;
        // With room for the parents that have not arrived.
        trees.facts.all.reserve(spans.len() + spans.len() / 4);
        for span in spans.into_iter().filter(|span| !span.is_mention) {
            trees.add(span);
        }
        for place in 0..trees.visits.len() {
            trees.touch(place);
        }
        trees.touch_ancestors()?;
        let order = trees.children_first();
        for &place in &order {
            trees.pass_up(place)?;
        }
        trees.hand_down(order.into_iter().rev().collect())?;
        Ok(trees)
    }

    fn node(&self, place: usize) -> &Node {
        &self.facts.all[place].0
    }

    /// For a change that leaves its keys as they are.
    fn amend(&mut self, place: usize) -> &mut Node {
        let (node, is_changed) = &mut self.facts.all[place];
        *is_changed = true;
        node
    }

    fn inherited(&self, place: usize) -> Option<&Inherited> {
        Some(&self.node(self.visits[place].parent?).handed_down)
    }

    fn touch(&mut self, place: usize) {
        if !std::mem::replace(&mut self.visits[place].is_touched, true) {
            self.touched.push(place);
        }
    }

    fn put(&mut self, node: Node) {
        self.facts.put(node);
        self.visits.resize(self.facts.all.len(), Visit::default());
    }

    fn load(&mut self, keys: impl IntoIterator<Item = Id>) -> Result<()> {
        self.facts.load(keys)?;
        let known = self.visits.len();
        let stored = Visit {
            is_stored: true,
            ..Visit::default()
        };
        self.visits.resize(self.facts.all.len(), stored);
        let loaded = self.facts.all[known..].values_mut();
        let calls = loaded.filter_map(|(node, _)| Some((node.emitted.as_ref()?.id, node)));
        let mut calls: HashMap<Id, &mut Node> = calls.collect();
        for sighting in self.sightings.find(&mut calls.keys().copied())? {
            if let Some(node) = calls.remove(&sighting.id) {
                node.take_back(sighting);
            }
        }
        if !calls.is_empty() {
            return Err(FactError::Damaged(
                "the store lacks the sighting of a span".into(),
            ));
        }
        Ok(())
    }

    /// The places of the nodes under `key`.
    fn under(&mut self, key: Id) -> Result<Vec<usize>> {
        self.load([key])?;
        let ids = self.facts.under(key)?;
        Ok(ids
            .iter()
            .filter_map(|id| self.facts.all.get_index_of(id))
            .collect())
    }

    /// Of a span that is delivered again, the copy with the most tokens stays.
    fn add(&mut self, mut span: Span) {
        let Some(old) = self.facts.get(span.id) else {
            return self.put(Node {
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
            // LangSmith's client sends the model first, and the counts later.
            let model = known.model.clone().max(span.model.take());
            if rank(known) >= rank(&span) {
                if model == known.model {
                    return;
                }
                span = known.clone();
            }
            span.model = model;
            // Its place in the tree stays, since its sums are already there.
            span.parent = known.parent;
        }
        self.put(Node {
            span: Some(span),
            handed_down: old.handed_down.clone(),
            emitted: None,
            ..*old
        });
    }

    /// Loads and touches the ancestors of all that are touched. One that has not arrived gets an empty node.
    fn touch_ancestors(&mut self) -> Result<()> {
        let mut done = 0;
        while done < self.touched.len() {
            let children = self.touched[done..].iter();
            let links = Vec::from_iter(
                children.filter_map(|&child| Some((child, self.node(child).parent()?))),
            );
            done = self.touched.len();
            self.load(links.iter().map(|(_, parent)| *parent))?;
            for (child, id) in links {
                let parent = self
                    .facts
                    .all
                    .get_index_of(&id)
                    .unwrap_or(self.visits.len());
                if parent == self.visits.len() {
                    self.put(Node {
                        id,
                        ..Node::default()
                    });
                }
                self.visits[child].parent = Some(parent);
                self.visits[parent].waiting += 1;
                self.touch(parent);
            }
        }
        Ok(())
    }

    /// All that are touched, children before their parents, and those that form a cycle last.
    fn children_first(&mut self) -> Vec<usize> {
        let touched = self.touched.iter().copied();
        let mut order = Vec::from_iter(
            touched
                .clone()
                .filter(|place| self.visits[*place].waiting == 0),
        );
        let mut next = 0;
        while let Some(&place) = order.get(next) {
            if let Some(parent) = self.visits[place].parent {
                self.visits[parent].waiting -= 1;
                if self.visits[parent].waiting == 0 {
                    order.push(parent);
                }
            }
            next += 1;
        }
        order.extend(touched.filter(|place| self.visits[*place].waiting > 0));
        order
    }

    fn pass_up(&mut self, place: usize) -> Result<()> {
        self.visits[place].has_passed_up = true;
        let wraps_calls = Some(self.node(place)).filter(|node| node.below.direct.calls > 0);
        let shares_response = match wraps_calls.and_then(|node| node.span.as_ref()?.response_key())
        {
            Some(key) => self.under(key)?.iter().any(|other| *other != place),
            None => false,
        };
        // A parent that came before its child closes a cycle, which is cut here.
        let parent = self.visits[place]
            .parent
            .filter(|parent| !self.visits[*parent].has_passed_up);
        let is_call =
            self.node(place).is_call(shares_response) && !self.encloses_its_calls(place)?;
        let node = self.amend(place);
        node.is_call = is_call;
        let Some(parent) = parent else {
            return Ok(());
        };
        let after = node.to_pass_up();
        let before = std::mem::replace(&mut node.passed_up, after);
        let below = &mut self.amend(parent).below;
        for (passed, sign) in [(before, -1), (after, 1)] {
            below.all.add(passed.all, sign);
            below.direct.add(passed.direct, sign);
        }
        Ok(())
    }

    /// Some senders lose the links between spans. A wrapper without a parent is then no call if the calls that its
    /// trace has without one, and that ran while it was open, have all its tokens. So it is if a wrapper inside it has.
    fn encloses_its_calls(&mut self, place: usize) -> Result<bool> {
        let is_loose_wrapper = |span: &&Span| span.parent.is_none() && span.role != Role::ModelCall;
        let Some(trace) = self
            .node(place)
            .span
            .as_ref()
            .filter(is_loose_wrapper)
            .map(|span| span.trace.clone())
        else {
            return Ok(false);
        };
        for role in [Role::ModelCall, Role::Other] {
            let others = self.under(loose_key(&trace, role))?;
            let Some(own) = &self.node(place).span else {
                break;
            };
            let others = others
                .iter()
                .filter_map(|other| self.node(*other).span.as_ref());
            // Of two wrappers with the same times, one has to stay.
            let is_inner = |other: &&Span| {
                own.encloses(other)
                    && (role == Role::ModelCall || !other.encloses(own) || other.id < own.id)
            };
            let tokens = others
                .filter(is_inner)
                .filter_map(Span::tokens)
                .fold(0, i64::saturating_add);
            if tokens >= own.tokens().unwrap_or(1) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Starts from `wave`, in which parents come before their children, and touches all that it reaches.
    fn hand_down(&mut self, mut wave: Vec<usize>) -> Result<()> {
        let nothing = Inherited::default();
        while !wave.is_empty() {
            let mut changed = Vec::new();
            for place in wave.drain(..) {
                let node = self.node(place);
                let handed = node.to_hand_down(self.inherited(place).unwrap_or(&nothing));
                if handed != node.handed_down {
                    if self.visits[place].is_stored {
                        changed.push((place, children_key(node.id)));
                    }
                    self.amend(place).handed_down = handed;
                }
            }
            self.load(changed.iter().map(|(_, key)| *key))?;
            for (parent, key) in changed {
                // The children that were touched before have just had their turn.
                for child in self.under(key)? {
                    if !self.visits[child].is_touched {
                        self.visits[child].parent = Some(parent);
                        self.touch(child);
                        wave.push(child);
                    }
                }
            }
        }
        Ok(())
    }
}
