//! The labels that a document is shown under, which `erase`, `prune` and `label` go by.
//!
//! `documents.labels` has only what a record says itself. But a customer's name may be on the root of a trace and the
//! prompt in its child, or on the log events of a session and the prompt in its transcript. So a document takes each
//! label that it lacks from the first of these that has it:
//!
//! 1. the rows that it gives, such as a call that another source has labelled;
//! 2. the nearest span above it;
//! 3. in a coding agent's session, the log event or labelled call that is nearest in time, or for a prompt the next one;
//! 4. its run, or the stream that it is an event of, unless their documents disagree on that label;
//! 5. another document that gives the same call, message or tool call, such as the session that it is a copy from.
//!
//! A record that is only about another, such as a summary or a score, takes that one's labels before all of these.

mod read;
mod sets;

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use runlake_formats::formats::is_agent;
use runlake_formats::id::{Id, is_strong};
use runlake_formats::reader::InSequence;
use runlake_formats::rows::{Call, FailedCall, Message, Row, Run, Sighting, ToolCall};
use runlake_formats::text::Text;
use runlake_json::time::Time;
use runlake_store::{FORMAT_VERSION, Result, Store, View};

use self::read::{DocumentLinks, read_links};
use self::sets::{SetId, Sets};
use crate::rederive::{Plan, rederive};

/// How many sub-agents deep a session is followed, in case its runs name each other in a circle.
const DEEPEST_AGENT: usize = 64;
/// How much sooner than its line in the transcript a prompt's own log event may be written.
const EVENT_LEAD_MICROS: i64 = 1_000_000;

/// For each document of `view` that inherits labels, all its labels as JSON.
pub fn inherited_labels(store: &Store, view: &View) -> Result<HashMap<Id, Text>> {
    if view.state.format_version == FORMAT_VERSION {
        return inherit(view, view);
    }
    // Format version 1 did not keep which sources saw a call, and version 2 knew rows by other ids.
    store.preview(|draft| {
        rederive(view, draft, &Plan::default())?;
        inherit(view, draft)
    })
}

/// `tables` has the rows that follow from the documents of `view`.
fn inherit(view: &View, tables: &View) -> Result<HashMap<Id, Text>> {
    let settings = view.settings_as_read()?;
    let mut documents = read_links(view, &settings)?;
    documents.sort_by(|a, b| (&a.log, a.position).cmp(&(&b.log, b.position)));
    let mut inheritance = Inheritance::new(documents);
    for map in settings.label_maps.iter().filter(|map| map.by == "model") {
        let given = map.rows.values().flatten();
        inheritance
            .narrow
            .extend(given.map(|(name, value)| (name.clone(), value.clone())));
    }
    let runs = Runs::read(tables, &mut inheritance)?;

    let sightings = tables.pick(|one: Sighting| {
        Some(CallSeen {
            sighting: one.id,
            doc_id: one.doc_id,
            call: one.call?,
        })
    })?;
    inheritance.take_from_rows(tables, &sightings)?;
    let anchors = inheritance.session_anchors(&runs);
    inheritance.take_from_spans();
    inheritance.take_from_sessions(&runs, &anchors);
    inheritance.take_from_groups(&runs);
    inheritance.take_from_copies(&sightings);
    inheritance.take_from_subjects();
    Ok(inheritance.into_json())
}

/// A sighting that is part of a call.
struct CallSeen {
    sighting: Id,
    doc_id: Id,
    call: Id,
}

/// What the tables show of each run. Its id here is [`Run::id_of`].
struct Runs {
    /// The labels of its row, and those that all its calls have.
    labels: HashMap<Id, SetId>,
    /// For the `run_id` of a coding agent's sub-agent, that of the run which started it.
    parents: HashMap<Text, Text>,
}

impl Runs {
    fn read(tables: &View, inheritance: &mut Inheritance) -> Result<Self> {
        let Inheritance { sets, narrow, .. } = inheritance;
        let mut labels = HashMap::<Id, SetId>::default();
        let of_call =
            |call: Call| Some((Run::id_of(&call.format, call.run_id.as_ref()?), call.labels));
        let of_calls = HashSet::from_iter(tables.pick(of_call)?);
        for (run, of_call) in of_calls {
            let of_call = sets.parse(&of_call);
            let common = labels.entry(run).or_insert(of_call);
            *common = sets.subset(*common, |sets, name, value| {
                sets.get(of_call)
                    .get(name)
                    .is_some_and(|other| other == value)
                    && !narrow.contains(&(name.into(), value.into()))
            });
        }
        let mut parents = HashMap::default();
        let of_run = |run: Run| {
            Some((
                run.id(),
                run.format,
                run.run_id,
                run.parent_run_id,
                run.labels,
            ))
        };
        for (run, format, run_id, parent, of_row) in tables.pick(of_run)? {
            let mut shown = sets.parse(&of_row);
            sets.fill(&mut shown, labels.get(&run).copied().unwrap_or_default());
            labels.insert(run, shown);
            if let Some(parent) = parent
                && is_agent(&format)
            {
                parents.insert(run_id, parent);
            }
        }
        Ok(Self { labels, parents })
    }

    /// The session of a coding agent that a document is part of, sub-agents included.
    fn session<'a>(&'a self, document: &'a DocumentLinks) -> Option<&'a Text> {
        if !is_agent(&document.format) {
            return None;
        }
        let ancestors =
            std::iter::successors(document.run_id.as_ref(), |run| self.parents.get(*run));
        ancestors.take(DEEPEST_AGENT).last()
    }
}

/// For each session, the labels that came from outside its files, in order of time.
type Anchors = HashMap<Text, Vec<(Option<Time>, SetId)>>;

/// The labels of the one of a session's `anchors` that `document` belongs with.
fn anchor_of(document: &DocumentLinks, anchors: &[(Option<Time>, SetId)]) -> SetId {
    let micros = |time: Option<Time>| time.unwrap_or_default().0;
    let time = micros(document.created_at);
    let next = anchors.partition_point(|(other, _)| micros(*other) < time);
    let neighbours = &anchors[next.saturating_sub(1)..anchors.len().min(next + 1)];
    let nearest = neighbours.iter().min_by_key(|(other, _)| {
        let other = micros(*other);
        // A prompt belongs with the call that answers it, however long that takes.
        let is_past = document.is_prompt && other < time.saturating_sub(EVENT_LEAD_MICROS);
        (is_past, other.abs_diff(time))
    });
    nearest.map(|(_, labels)| *labels).unwrap_or_default()
}

struct Inheritance {
    /// In the order of their logs.
    documents: Vec<DocumentLinks>,
    /// For each document, the labels that it has itself, and those that it has so far.
    own: Vec<SetId>,
    labels: Vec<SetId>,
    sets: Sets,
    /// Labels that were given to single documents or models. A call that has one says nothing of its whole run.
    narrow: HashSet<(String, String)>,
}

impl Inheritance {
    fn new(mut documents: Vec<DocumentLinks>) -> Self {
        let mut sets = Sets::new();
        let mut narrow = HashSet::default();
        let mut own = Vec::with_capacity(documents.len());
        for document in &documents {
            let mut labels = sets.parse(&document.labels);
            // A label that was removed stays as an empty one, so that it is not inherited again.
            let set = sets.add(document.set.clone());
            sets.fill(&mut labels, set);
            narrow.extend(document.set.clone());
            own.push(labels);
        }
        // A record without a time is taken to be as old as the one before it.
        for log in documents.chunk_by_mut(|a, b| a.log == b.log) {
            let mut time = log.iter().find_map(|document| document.created_at);
            for document in log {
                time = document.created_at.or(time);
                document.created_at = time;
            }
        }
        Self {
            documents,
            labels: own.clone(),
            own,
            sets,
            narrow,
        }
    }

    fn take_from_rows(&mut self, tables: &View, sightings: &[CallSeen]) -> Result<()> {
        let mut calls =
            HashMap::from_iter(tables.pick(|call: Call| Some((call.id(), call.labels)))?);
        calls.extend(tables.pick(|call: FailedCall| Some((call.id(), call.labels)))?);
        // Each row is listed under its own id, and under those of its documents for rows that no reader gives directly.
        let mut rows = Vec::new();
        for seen in sightings {
            if let Some(labels) = calls.get(&seen.call) {
                rows.push(([seen.sighting, seen.doc_id, seen.doc_id], labels.clone()));
            }
        }
        rows.extend(
            tables.pick(|row: Message| Some(([row.id(), row.doc_id, row.doc_id], row.labels)))?,
        );
        rows.extend(tables.pick(|row: ToolCall| {
            let result = row.result_doc_id.unwrap_or(row.doc_id);
            Some(([row.id(), row.doc_id, result], row.labels))
        })?);
        let mut shown = HashMap::<Id, SetId>::default();
        for (ids, labels) in rows {
            let labels = self.sets.parse(&labels);
            for id in ids {
                self.sets.fill(shown.entry(id).or_default(), labels);
            }
        }
        for (document, labels) in self.documents.iter().zip(&mut self.labels) {
            for id in [&document.doc_id].into_iter().chain(&document.rows) {
                self.sets
                    .fill(labels, shown.get(id).copied().unwrap_or_default());
            }
        }
        Ok(())
    }

    fn take_from_spans(&mut self) {
        let mut parents = HashMap::<Id, Id>::default();
        let mut of_nodes = HashMap::<Id, SetId>::default();
        for (document, labels) in self.documents.iter().zip(&self.labels) {
            parents.extend(document.parents.iter().copied());
            if let Some(node) = document.node
                && document.is_span
            {
                self.sets.fill(of_nodes.entry(node).or_default(), *labels);
            }
        }
        for (document, labels) in self.documents.iter().zip(&mut self.labels) {
            let Some(mut top) = document.node else {
                continue;
            };
            // Each link is followed once, which also ends a circle. A node without one has all that it inherits.
            let mut path = Vec::new();
            while let Some(parent) = parents.remove(&top) {
                path.push(std::mem::replace(&mut top, parent));
            }
            let mut handed = of_nodes.get(&top).copied().unwrap_or_default();
            for node in path.into_iter().rev() {
                let of_node = of_nodes.entry(node).or_default();
                self.sets.fill(of_node, handed);
                handed = *of_node;
            }
            self.sets.fill(labels, handed);
        }
    }

    /// To be asked when documents have taken labels from their rows, and from nothing else.
    fn session_anchors(&mut self, runs: &Runs) -> Anchors {
        let mut anchors = Anchors::default();
        for (place, document) in self.documents.iter().enumerate() {
            let Some(session) = runs.session(document) else {
                continue;
            };
            let own = self.own[place];
            let mut anchor = if document.is_telemetry {
                own
            } else {
                SetId::default()
            };
            if self.labels[place] != own {
                let gained = self.sets.subset(self.labels[place], |sets, name, value| {
                    !sets.get(own).contains_key(name)
                        && !self.narrow.contains(&(name.into(), value.into()))
                });
                self.sets.fill(&mut anchor, gained);
            }
            if anchor != SetId::default() {
                anchors
                    .entry(session.clone())
                    .or_default()
                    .push((document.created_at, anchor));
            }
        }
        for of_session in anchors.values_mut() {
            of_session.sort_unstable();
        }
        anchors
    }

    fn take_from_sessions(&mut self, runs: &Runs, anchors: &Anchors) {
        let mut united = HashMap::<&str, SetId>::default();
        for (session, of_session) in anchors {
            for (_, anchor) in of_session {
                self.sets.fill(united.entry(session).or_default(), *anchor);
            }
        }
        for (document, labels) in self.documents.iter().zip(&mut self.labels) {
            let found = match runs.session(document) {
                Some(session) => anchors.get_key_value(session),
                // The spans of an agent are traces of their own, which name its session.
                None if document.is_telemetry => {
                    let named = self.sets.get(*labels).get("session");
                    named.and_then(|session| anchors.get_key_value(&**session))
                }
                // Claude Code describes a sub-agent in a file of no known format, in a folder named after the session.
                None if &*document.format == "json" => {
                    let steps = document.source.split(std::path::is_separator);
                    steps
                        .filter(|step| is_strong(step))
                        .find_map(|step| anchors.get_key_value(step))
                }
                None => None,
            };
            let Some((session, of_session)) = found else {
                continue;
            };
            self.sets.fill(labels, anchor_of(document, of_session));
            self.sets.fill(labels, united[&**session]);
        }
    }

    fn take_from_groups(&mut self, runs: &Runs) {
        // Each group with the labels that it is shown under, and the places of its documents.
        let mut groups = HashMap::<Id, (SetId, Vec<usize>)>::default();
        let mut sequence = Id::default();
        for (place, document) in self.documents.iter().enumerate() {
            if let Some(in_sequence) = document.in_sequence {
                let name = match in_sequence {
                    InSequence::Named(name) => name,
                    InSequence::First => {
                        sequence = document.doc_id;
                        sequence
                    }
                    InSequence::Later => sequence,
                };
                let (shown, members) = groups.entry(name.and(&*document.log)).or_default();
                self.sets.fill(shown, self.labels[place]);
                members.push(place);
            } else if let Some(run_id) = runs.session(document).or(document.run_id.as_ref()) {
                let run = Run::id_of(&document.format, run_id);
                let shown = runs.labels.get(&run).copied().unwrap_or_default();
                groups
                    .entry(run)
                    .or_insert((shown, Vec::new()))
                    .1
                    .push(place);
            }
        }
        for (shown, members) in groups.into_values() {
            let distinct = BTreeSet::from_iter(members.iter().map(|place| self.labels[*place]));
            let agreed = self.sets.subset(shown, |sets, name, value| {
                let mut values = distinct
                    .iter()
                    .filter_map(|labels| sets.get(*labels).get(name));
                values.all(|other| other == value)
            });
            for place in members {
                self.sets.fill(&mut self.labels[place], agreed);
            }
        }
    }

    fn take_from_copies(&mut self, sightings: &[CallSeen]) {
        let calls = HashMap::from_iter(sightings.iter().map(|seen| (seen.sighting, seen.call)));
        let row = |id: &Id| *calls.get(id).unwrap_or(id);
        let mut of_rows = HashMap::<Id, SetId>::default();
        for (document, labels) in self.documents.iter().zip(&self.labels) {
            for id in &document.rows {
                self.sets.fill(of_rows.entry(row(id)).or_default(), *labels);
            }
        }
        for (document, labels) in self.documents.iter().zip(&mut self.labels) {
            for id in &document.rows {
                self.sets.fill(labels, of_rows[&row(id)]);
            }
        }
    }

    /// The summary of one session may head the file of the next, so this wins over what else was inherited.
    fn take_from_subjects(&mut self) {
        let subjects =
            HashSet::from_iter(self.documents.iter().filter_map(|document| document.about));
        let mut of_subjects = HashMap::<Id, Vec<SetId>>::default();
        for (document, labels) in self.documents.iter().zip(&self.labels) {
            if let Some(name) = document.name.filter(|name| subjects.contains(name)) {
                of_subjects.entry(name).or_default().push(*labels);
            }
        }
        for (place, document) in self.documents.iter().enumerate() {
            let Some(of_subject) = document.about.and_then(|name| of_subjects.get(&name)) else {
                continue;
            };
            let mut labels = self.own[place];
            for other in of_subject.iter().chain([&self.labels[place]]) {
                self.sets.fill(&mut labels, *other);
            }
            self.labels[place] = labels;
        }
    }

    fn into_json(self) -> HashMap<Id, Text> {
        let mut texts = HashMap::<SetId, Text>::default();
        let mut inherited = HashMap::default();
        for (place, document) in self.documents.iter().enumerate() {
            let id = self.labels[place];
            if id == self.own[place] || document.is_unlabelled {
                continue;
            }
            let text = texts.entry(id).or_insert_with(|| {
                let mut labels = self.sets.get(id).clone();
                labels.retain(|_, value| !value.is_empty());
                serde_json::to_string(&labels).unwrap_or_default().into()
            });
            inherited.insert(document.doc_id, text.clone());
        }
        inherited
    }
}
