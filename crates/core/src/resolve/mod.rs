//! The one mechanism that resolves repeats, for every derived table.
//!
//! 1. New facts pull in the stored facts of their scopes, and each format turns those into rows,
//!    before and after. The difference removes and replaces rows.
//! 2. Every other candidate is merged into the stored row with its id.
//! 3. Calls that are new or changed are priced.
//! 4. The change in each call goes to the totals of its run.

use foldhash::{HashMap, HashSet};

use crate::Result;
use crate::id::Id;
use crate::price::Pricer;
use crate::readers::{self, Wanted};
use crate::schema::{
    Call, Candidates, Fact, Memory, Message, Row, Rows, Run, Table, ToolCall, Totals, WORST_RANK,
};
use crate::settings::Settings;
use crate::store::{Draft, View};
use crate::store::{Edit, Edits};
use crate::text::Text;
use crate::time::Time;

/// Edits to every derived table.
#[derive(Default)]
pub struct Changes {
    pub calls: Edits<Call>,
    pub messages: Edits<Message>,
    pub tool_calls: Edits<ToolCall>,
    pub runs: Edits<Run>,
    pub memory: Edits<Memory>,
    pub facts: Edits<Fact>,
}

/// How a commit treats calls.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub settings: &'a Settings,
    pub wanted: Wanted,
    /// A state whose prices hold for calls before a time.
    pub prices_before: Option<(&'a View, Time)>,
    /// No call may appear, grow or move to another key.
    pub erasing: bool,
}

impl<'a> Rules<'a> {
    pub fn new(settings: &'a Settings) -> Self {
        Self {
            settings,
            wanted: Wanted::Everything,
            prices_before: None,
            erasing: false,
        }
    }
}

impl Changes {
    /// Adds candidates to be merged with what is stored, and resolves their facts.
    pub fn merging(view: &View, rows: Vec<Rows>) -> Result<Self> {
        let mut changes = Self::default();
        let mut facts = Vec::new();
        changes
            .calls
            .reserve(rows.iter().map(|rows| rows.calls.0.len()).sum());
        changes
            .messages
            .reserve(rows.iter().map(|rows| rows.messages.0.len()).sum());
        for rows in rows {
            changes.calls.extend(rows.calls, Edit::Merge);
            changes.messages.extend(rows.messages, Edit::Merge);
            changes.tool_calls.extend(rows.tool_calls, Edit::Merge);
            changes.runs.extend(rows.runs, Edit::Merge);
            changes.memory.extend(rows.memory, Edit::Merge);
            facts.extend(rows.facts.0.into_iter().map(|(_, fact)| *fact));
        }
        let stored = related_facts(view, &facts)?;
        let mut seen: HashSet<Id> = stored.iter().map(Row::id).collect();
        facts.retain(|fact| seen.insert(fact.id()));
        changes.remove(readers::resolve(stored.iter()));
        changes.replace(readers::resolve(stored.iter().chain(&facts)));
        changes.facts = Edits::merging(facts);
        Ok(changes)
    }

    pub fn remove(&mut self, rows: Rows) {
        self.calls.extend(rows.calls, |_| Edit::Remove);
        self.messages.extend(rows.messages, |_| Edit::Remove);
        self.tool_calls.extend(rows.tool_calls, |_| Edit::Remove);
        self.runs.extend(rows.runs, |_| Edit::Remove);
        self.memory.extend(rows.memory, |_| Edit::Remove);
    }

    pub fn replace(&mut self, rows: Rows) {
        self.calls.extend(rows.calls, Edit::Replace);
        self.messages.extend(rows.messages, Edit::Replace);
        self.tool_calls.extend(rows.tool_calls, Edit::Replace);
        self.runs.extend(rows.runs, Edit::Replace);
        self.memory.extend(rows.memory, Edit::Replace);
    }

    /// Those of `rows` that are for a row being edited.
    pub fn affected(&self, rows: Rows) -> Rows {
        fn keep<R: Row>(mut candidates: Candidates<R>, edits: &Edits<R>) -> Candidates<R> {
            candidates.0.retain(|(id, _)| edits.contains(*id));
            candidates.0.shrink_to_fit();
            candidates
        }
        Rows {
            calls: keep(rows.calls, &self.calls),
            messages: keep(rows.messages, &self.messages),
            tool_calls: keep(rows.tool_calls, &self.tool_calls),
            runs: keep(rows.runs, &self.runs),
            memory: keep(rows.memory, &self.memory),
            facts: Candidates::default(),
        }
    }

    /// Returns the calls that `erasing` kept out.
    pub fn apply(
        mut self,
        draft: &mut Draft,
        entries: &mut Vec<u128>,
        rules: Rules,
    ) -> Result<Vec<Call>> {
        for id in draft.present(Table::Tombstones, self.calls.ids())? {
            self.calls.add(id, Edit::Remove);
        }
        let mut earlier = HashMap::default();
        if let Some((view, before)) = rules.prices_before {
            let calls = view
                .rows_with::<Call>(&self.calls.ids().collect())?
                .into_iter();
            earlier.extend(
                calls
                    .filter(|call| call.created_at < Some(before))
                    .map(|call| (call.id(), call)),
            );
        }
        let start = || Ledger {
            pricer: Pricer::new(&rules.settings.prices),
            runs: HashMap::default(),
            kept_out: Vec::new(),
        };
        let ledgers = self
            .calls
            .apply_with(draft, entries, start, |ledger, old, new| {
                if let Some(call) = new {
                    ledger.pricer.imply_provider(call);
                    let before = (!earlier.is_empty())
                        .then(|| earlier.get(&call.id()))
                        .flatten();
                    match before
                        .into_iter()
                        .chain(old)
                        .find(|priced| priced.billed() == call.billed())
                    {
                        Some(priced) => call.copy_price(priced),
                        None => ledger.pricer.price(call),
                    }
                }
                ledger.kept_out.extend(
                    new.take_if(|call| rules.erasing && old.is_none_or(|old| raises(old, call)))
                        .map(|call| *call),
                );
                ledger.book(old, -1);
                ledger.book(new.as_deref(), 1);
            })?;
        self.facts.apply(draft, entries)?;
        if rules.wanted == Wanted::Calls {
            return Ok(Vec::new());
        }

        let mut kept_out = Vec::new();
        for ledger in ledgers {
            kept_out.extend(ledger.kept_out);
            for ((format, run_id), totals) in ledger
                .runs
                .into_iter()
                .filter(|(_, totals)| *totals != Totals::default())
            {
                let mut run = Run {
                    format,
                    run_id,
                    origin_rank: WORST_RANK,
                    title_rank: WORST_RANK,
                    status_rank: WORST_RANK,
                    ..Run::default()
                };
                run.add_totals(totals);
                self.runs.add(run.id(), Edit::Merge(run.into()));
            }
        }
        self.messages.apply(draft, entries)?;
        self.tool_calls.apply(draft, entries)?;
        self.runs.apply(draft, entries)?;
        self.memory.apply(draft, entries)?;
        Ok(kept_out)
    }
}

fn raises(old: &Call, new: &Call) -> bool {
    new.total_tokens > old.total_tokens
        || new.cost_usd > old.cost_usd
        || (new.key.is_some() && new.key != old.key)
}

/// What one thread notes while it settles calls.
struct Ledger<'a> {
    pricer: Pricer<'a>,
    /// The change to each run, by format and id.
    runs: HashMap<(Text, Text), Totals>,
    kept_out: Vec<Call>,
}

impl Ledger<'_> {
    fn book(&mut self, call: Option<&Call>, sign: i64) {
        if let Some((call, run_id)) = call.and_then(|call| Some((call, call.run_id.clone()?))) {
            self.runs
                .entry((call.format.clone(), run_id))
                .or_default()
                .add(Totals::of(call), sign);
        }
    }
}

/// The stored facts that share a scope with `facts`, directly or through any chain of links.
pub fn related_facts(view: &View, facts: &[Fact]) -> Result<Vec<Fact>> {
    let scopes_of = |facts: &[Fact]| {
        facts
            .iter()
            .flat_map(Row::aliases)
            .flatten()
            .collect::<HashSet<Id>>()
    };
    let mut visited = HashSet::default();
    let mut seen = HashSet::default();
    let mut related = Vec::new();
    let mut scopes = scopes_of(facts);
    while !scopes.is_empty() {
        let found: Vec<Fact> = view
            .rows_with(&scopes)?
            .into_iter()
            .filter(|fact: &Fact| seen.insert(fact.id()))
            .collect();
        visited.extend(scopes);
        scopes = &scopes_of(&found) - &visited;
        related.extend(found);
    }
    Ok(related)
}
