//! Which reports in a trace or a gateway's log are of one tool call.
//!
//! A reply *requests* a tool, a *span* times it, and the input of the next call has its *answer*. Reports with one strong
//! id are one row without more ado. But many spans have no id, and Gemini's requests have none. Such a span or answer
//! is paired with an earlier request for that tool in its run: the latest with the same arguments, or else the first of
//! the latest reply. A span that finds no request is a row of its own.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use runlake_json::time::Time;
use serde::{Deserialize, Serialize};

use super::{Changes, FactRule, Facts, Payload, Result};
use crate::id::Id;
use crate::rows::{Claim, HeldRow, Row, ToolCall, is_default};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Witness {
    Request,
    Span,
    Answer,
}

/// What pairing goes by.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Seen {
    /// For a request, the start of its model call. For the others, their own start.
    pub(crate) time: Option<Time>,
    /// Its place among the requests or answers of its message.
    pub(crate) number: usize,
    /// A checksum of the arguments, if it has them. It outlives pruning, so it is too short to tell what they were.
    pub(crate) checksum: Option<u8>,
}

/// All reports that have the id of one row.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Reports {
    row: Box<ToolCall>,
    /// Each stands for a run and the tool's name. An answer with a strong id has none, and a request has several if
    /// two instrumentations put it in traces of their own.
    #[serde(skip_serializing_if = "is_default")]
    tools: BTreeSet<Id>,
    #[serde(skip_serializing_if = "is_default")]
    request: Option<Seen>,
    #[serde(skip_serializing_if = "is_default")]
    span: Option<Seen>,
    #[serde(skip_serializing_if = "is_default")]
    answer: Option<Seen>,
    /// For a span or an answer, the fact of the request that it is paired with.
    #[serde(skip_serializing_if = "is_default")]
    partner: Option<Id>,
    /// Its request and its span have met by their id. Nothing can pair with it any more, so only that id is kept.
    #[serde(skip_serializing_if = "is_default")]
    is_settled: bool,
}

impl Reports {
    pub(crate) fn new(witness: Witness, row: ToolCall, tool: Option<Id>, seen: Seen) -> Self {
        let seen_by = |wanted| (witness == wanted).then_some(seen);
        Self {
            row: row.into(),
            tools: BTreeSet::from_iter(tool),
            request: seen_by(Witness::Request),
            span: seen_by(Witness::Span),
            answer: seen_by(Witness::Answer),
            partner: None,
            is_settled: false,
        }
    }

    fn merge(&mut self, other: Self) {
        fn least<T: Ord>(ours: Option<T>, theirs: Option<T>) -> Option<T> {
            ours.into_iter().chain(theirs).min()
        }
        self.row.merge(*other.row);
        self.tools.extend(other.tools);
        self.request = least(self.request, other.request);
        self.span = least(self.span, other.span);
        self.answer = least(self.answer, other.answer);
    }

    fn settled(&self) -> Option<Self> {
        let row = ToolCall {
            tool_call_id: self.row.tool_call_id.clone(),
            identity: self.row.identity,
            ..Default::default()
        };
        (self.request.is_some() && self.span.is_some()).then(|| Self {
            row: row.into(),
            is_settled: true,
            ..Default::default()
        })
    }

    /// Those of its `tools` under which it pairs. A span or an answer has only one partner.
    fn pairs_under(&self) -> impl Iterator<Item = Id> {
        let most = if self.request.is_some() {
            usize::MAX
        } else {
            1
        };
        self.tools.iter().copied().take(most)
    }

    fn has_strong_id(&self) -> bool {
        self.row.identity.is_none()
    }

    /// What it is to a request, if it has none of its own.
    fn seeking(&self) -> Option<(Witness, Seen)> {
        match (self.request, self.span, self.answer) {
            (None, Some(span), _) => Some((Witness::Span, span)),
            (None, None, Some(answer)) if !self.has_strong_id() => Some((Witness::Answer, answer)),
            _ => None,
        }
    }

    /// Whether `seeker` could be of this request. Two strong ids that differ are two calls.
    fn can_take(&self, seeker: &Self) -> bool {
        self.span.is_none() && !(self.has_strong_id() && seeker.has_strong_id())
    }

    /// Its row as one more candidate for that of `request`.
    fn as_outcome_of(&self, request: &Self) -> ToolCall {
        ToolCall {
            tool_call_id: request.row.tool_call_id.clone(),
            identity: request.row.identity,
            // The run in which the tool ran is the one that it belongs to.
            claim: self.span.map_or(Claim::ResultOnly, |_| Claim::Span),
            started_at: self.span.and(self.row.created_at),
            ..(*self.row).clone()
        }
    }
}

impl Payload for Reports {
    fn id(&self) -> Id {
        self.row.id().and("reports")
    }

    /// One that has met its span or its request by their id is looked for no more.
    fn keys(&self) -> Vec<Id> {
        let is_open = self.seeking().is_some() || (self.request.is_some() && self.span.is_none());
        self.pairs_under().filter(|_| is_open).collect()
    }
}

impl FactRule for Reports {
    const BYTES: usize = 1_200;

    fn resolve(new: Vec<Self>, facts: &mut Facts<Self>, changes: &mut Changes) -> Result<()> {
        facts.load(new.iter().map(Self::id))?;
        let mut changed = BTreeSet::new();
        for mut fact in new {
            let id = fact.id();
            if let Some(mut known) = facts.get(id).cloned() {
                if known.is_settled {
                    changes.tool_calls.add(fact.row);
                    continue;
                }
                known.merge(fact);
                fact = known;
            }
            facts.put(fact);
            changed.insert(id);
        }
        let mut by_tool = HashMap::<Option<Id>, BTreeSet<Id>>::default();
        for &id in &changed {
            let tools = Vec::from_iter(facts.get(id).into_iter().flat_map(Self::pairs_under));
            let none = tools.is_empty().then_some(None);
            for tool in tools.into_iter().map(Some).chain(none) {
                by_tool.entry(tool).or_default().insert(id);
            }
        }
        facts.load(by_tool.keys().flatten().copied())?;
        for (tool, mut ids) in by_tool {
            if let Some(tool) = tool {
                ids.extend(facts.under(tool)?);
            }
            settle(&ids, &changed, facts, changes);
        }
        Ok(())
    }

    fn is_separable(&self) -> bool {
        true
    }

    fn texts_mut(&mut self) -> Vec<&mut Option<String>> {
        Vec::new()
    }

    fn row_mut(&mut self) -> Option<HeldRow<'_>> {
        Some(HeldRow::ToolCall(&mut self.row))
    }

    fn text_bytes(&self) -> usize {
        self.row.text_bytes()
    }
}

/// Pairs the facts `ids`, which are of one tool in one run, and edits the rows that this or a `changed` fact bears on.
fn settle(
    ids: &BTreeSet<Id>,
    changed: &BTreeSet<Id>,
    facts: &mut Facts<Reports>,
    changes: &mut Changes,
) {
    let all = Vec::from_iter(ids.iter().filter_map(|id| Some((*id, facts.get(*id)?))));
    let partners = pair(&all);
    let mut outcomes = HashMap::<Id, Vec<&Reports>>::default();
    let mut due = HashSet::default();
    let mut deserted = HashSet::default();
    let mut moved = Vec::new();
    for &(id, fact) in &all {
        let partner = partners.get(&id).copied();
        if let Some(request) = partner {
            outcomes.entry(request).or_default().push(fact);
        }
        if partner != fact.partner {
            deserted.extend(fact.partner);
            moved.push(Reports {
                partner,
                ..fact.clone()
            });
        }
        if partner != fact.partner || changed.contains(&id) {
            due.extend([id].into_iter().chain(partner).chain(fact.partner));
        }
    }
    // One that is settled was so under another of its tools, and has its row.
    for &(id, fact) in all
        .iter()
        .filter(|(id, fact)| due.contains(id) && !fact.is_settled)
    {
        let is_lone_answer = fact
            .seeking()
            .is_some_and(|(witness, _)| witness == Witness::Answer);
        if partners.contains_key(&id) || is_lone_answer {
            changes.tool_calls.remove(fact.row.id());
            continue;
        }
        moved.extend(fact.settled());
        let mut row = fact.row.clone();
        for outcome in outcomes.get(&id).into_iter().flatten() {
            row.merge(outcome.as_outcome_of(fact));
        }
        // A merge cannot take back what a former partner gave. It keeps what other formats say of the call, though.
        if deserted.contains(&id) {
            changes.tool_calls.replace(row);
        } else {
            changes.tool_calls.add(row);
        }
    }
    for fact in moved {
        facts.put(fact);
    }
}

/// The request of each span or answer that finds one.
fn pair(all: &[(Id, &Reports)]) -> HashMap<Id, Id> {
    let mut requests = Vec::from_iter(
        all.iter()
            .filter_map(|(id, fact)| Some((fact.request?, *id, *fact))),
    );
    // From the end, the latest reply comes first, with its requests in order.
    requests.sort_by_key(|(seen, id, _)| (seen.time, Reverse(seen.number), *id));
    let mut partners = HashMap::default();
    for witness in [Witness::Span, Witness::Answer] {
        let of_witness = |&(id, fact): &(Id, &'_ Reports)| {
            let (_, seen) = fact.seeking().filter(|(own, _)| *own == witness)?;
            Some((seen, id))
        };
        let mut seekers =
            Vec::from_iter(all.iter().filter_map(|one| Some((of_witness(one)?, one.1))));
        seekers.sort_by_key(|(order, _)| *order);
        let mut taken = HashSet::default();
        for ((seen, id), seeker) in seekers {
            // An answer comes with a call, whose own requests are not yet made.
            let is_earlier = |request: &Seen| {
                request.time < seen.time || (request.time == seen.time && witness == Witness::Span)
            };
            let earlier =
                &requests[..requests.partition_point(|(request, ..)| is_earlier(request))];
            let latest_time = earlier.last().map(|(request, ..)| request.time);
            let mut free = earlier
                .iter()
                .rev()
                .filter(|(_, id, request)| !taken.contains(id) && request.can_take(seeker));
            let has_same_arguments =
                |request: &Seen| seen.checksum.is_some() && request.checksum == seen.checksum;
            let found = match free
                .clone()
                .find(|(request, ..)| has_same_arguments(request))
            {
                Some(same) => Some(same),
                None => free
                    .next()
                    .filter(|(request, ..)| Some(request.time) == latest_time),
            };
            if let Some(&(_, request, _)) = found {
                taken.insert(request);
                partners.insert(id, request);
            }
        }
    }
    partners
}
