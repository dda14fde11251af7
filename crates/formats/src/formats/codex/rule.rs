//! Which of Codex's `token_count` lines are calls.
//!
//! Such a line names no thread or call, but its counts and its running total together are as good
//! as a name. A fork copies its parent's lines, so a line is no call if an ancestor thread has the
//! same. A line whose file has lost its head finds its thread through the total that it continues.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;

use super::fact::{Adopted, Count, Fact, Figures, Kind, Thread, key};
use crate::facts::{Changes, FactRule, Facts, Links, Payload, Result};
use crate::id::Id;
use crate::pack::{Pack, Packer, Unpacker};
use crate::rows::{ById, Flags, Sighting, TieKind, with_labels};
use crate::text::Text;

struct Family<'a> {
    facts: &'a mut Facts<Fact>,
    /// The lines whose sighting may have changed.
    touched: ById<()>,
}

impl FactRule for Fact {
    fn resolve(new: Vec<Self>, facts: &mut Facts<Self>, changes: &mut Changes) -> Result<()> {
        let mut family = Family {
            facts,
            touched: ById::default(),
        };
        family.add(new)?;
        family.adopt()?;
        family.find_copies()?;
        family.emit(changes)
    }

    /// A fork's copy of its parent's first line gives the same fact as the parent's own does.
    fn is_separable(&self) -> bool {
        !matches!(self, Self::Thread(thread) if !thread.is_stored)
    }

    fn texts_mut(&mut self) -> Vec<&mut Option<String>> {
        Vec::new()
    }

    fn link(&self, links: &mut Links) {
        let count = match self {
            Self::Thread(thread) => {
                links.seek(key::thread(&thread.name));
                if let Some(parent) = &thread.parent {
                    links.seek(key::thread(parent));
                }
                return;
            }
            Self::Count(count) => count,
        };
        // Only a line without a thread looks for others by their totals.
        let total = |figures: &Figures| Id::default().and_numbers(figures.map(Some));
        match &count.thread {
            Some(thread) => {
                links.seek(key::thread(thread));
                links.offer(total(&count.total));
            }
            None => {
                links.seek(total(&count.total));
                links.seek(total(&count.previous_total()));
            }
        }
    }

    fn pack(&self, to: &mut Packer) {
        matches!(self, Self::Thread(_)).pack(to);
        match self {
            Self::Thread(thread) => thread.pack(to),
            Self::Count(count) => count.pack(to),
        }
    }

    fn unpack(from: &mut Unpacker) -> Option<Self> {
        let is_thread = bool::unpack(from);
        Some(if is_thread {
            Self::Thread(Pack::unpack(from))
        } else {
            Self::Count(Pack::unpack(from))
        })
    }
}

impl Family<'_> {
    fn count(&self, id: Id) -> Option<&Count> {
        match self.facts.get(id)? {
            Fact::Count(count) => Some(count),
            Fact::Thread(_) => None,
        }
    }

    fn thread(&mut self, name: &str) -> Result<Option<&Thread>> {
        self.facts.load([key::thread(name)])?;
        Ok(match self.facts.get(key::thread(name)) {
            Some(Fact::Thread(thread)) => Some(thread),
            _ => None,
        })
    }

    fn parent(&mut self, thread: &str) -> Result<Option<Text>> {
        Ok(self
            .thread(thread)?
            .and_then(|thread| thread.parent.clone()))
    }

    fn touched(&self) -> impl Iterator<Item = (Id, &Count)> {
        self.touched
            .keys()
            .filter_map(|id| Some((*id, self.count(*id)?)))
    }

    /// The lines of `token_count` among those that are touched, and are not known to be copies.
    fn touched_lines(&self) -> impl Iterator<Item = (Id, &Count)> {
        self.touched()
            .filter(|(_, count)| count.kind == Kind::TokenCount && !count.is_copy)
    }

    /// Stores the new facts, and touches the lines of every thread whose ancestry they change.
    fn add(&mut self, new: Vec<Fact>) -> Result<()> {
        self.facts.load(new.iter().map(Fact::id))?;
        let mut changed = BTreeSet::new();
        for fact in new {
            match &fact {
                Fact::Thread(thread) => {
                    let known = self.thread(&thread.name)?.cloned();
                    let merged = Thread {
                        name: thread.name.clone(),
                        parent: known
                            .iter()
                            .chain([thread])
                            .filter_map(|one| one.parent.clone())
                            .min(),
                        is_stored: known.iter().chain([thread]).any(|one| one.is_stored),
                    };
                    if known.as_ref() != Some(&merged) {
                        changed.insert(thread.name.clone());
                        self.facts.put(Fact::Thread(merged));
                    }
                }
                Fact::Count(count) => {
                    if count.kind == Kind::CopiedRecord {
                        changed.extend(count.thread.clone());
                    }
                    self.touched.insert(fact.id(), ());
                    self.facts.put(fact);
                }
            }
        }
        let mut wave: Vec<Text> = changed.iter().cloned().collect();
        while !wave.is_empty() {
            self.facts.load(
                wave.iter()
                    .flat_map(|thread| [key::lines_of(thread), key::forks_of(thread)]),
            )?;
            for thread in std::mem::take(&mut wave) {
                self.touched.extend(
                    self.facts
                        .under(key::lines_of(&thread))?
                        .into_iter()
                        .map(|id| (id, ())),
                );
                for fork in self.facts.under(key::forks_of(&thread))? {
                    if let Some(Fact::Thread(fork)) = self.facts.get(fork)
                        && changed.insert(fork.name.clone())
                    {
                        wave.push(fork.name.clone());
                    }
                }
            }
        }
        Ok(())
    }

    /// Finds threads for the lines without one that are new, or that a new line may precede.
    fn adopt(&mut self) -> Result<()> {
        let totals: BTreeSet<Figures> = self.touched().map(|(_, count)| count.total).collect();
        self.facts.load(totals.iter().map(key::waiting_for))?;
        let mut queue = BTreeSet::new();
        for total in &totals {
            self.enqueue_waiting(total, &mut queue)?;
        }
        // Totals grow along a thread, so in this order a line mostly comes after the one that it continues.
        let mut tries = BTreeMap::<Id, usize>::new();
        while let Some((total, id)) = queue.pop_first() {
            let Some(mut count) = self.count(id).cloned() else {
                continue;
            };
            let adopted = self.best_adoption(id, &count)?;
            let tried = tries.entry(id).or_default();
            *tried += 1;
            // Totals that make no sense could have lines hand threads round for ever.
            if adopted != count.adopted && *tried <= 8 {
                if count.adopted.is_some() {
                    self.doubt_copies(&count)?;
                }
                count.adopted = adopted;
                count.is_copy = false;
                self.facts.put(Fact::Count(count.into()));
                self.touched.insert(id, ());
                self.enqueue_waiting(&total, &mut queue)?;
            }
        }
        Ok(())
    }

    /// A line that leaves a thread may be the only reason that others were taken for copies.
    fn doubt_copies(&mut self, count: &Count) -> Result<()> {
        for id in self.facts.under(key::copies(count.line()))? {
            if let Some(copy) = self.count(id).cloned() {
                self.facts.put(Fact::Count(
                    Count {
                        is_copy: false,
                        ..copy
                    }
                    .into(),
                ));
                self.touched.insert(id, ());
            }
        }
        Ok(())
    }

    fn enqueue_waiting(
        &mut self,
        total: &Figures,
        queue: &mut BTreeSet<(Figures, Id)>,
    ) -> Result<()> {
        for id in self.facts.under(key::waiting_for(total))? {
            queue.extend(self.count(id).map(|count| (count.total, id)));
        }
        Ok(())
    }

    /// From the usage record of the same call, or from the latest line that left the total which `count` starts from,
    /// or else from a copy of it.
    fn best_adoption(&mut self, id: Id, count: &Count) -> Result<Option<Adopted>> {
        let time = count.sighting.created_at;
        // A fork goes on from a total of its parent's, so only its record shows that the line is not the parent's.
        let same_total = self.facts.under(key::reaching(&count.total))?;
        let records = same_total.iter().filter_map(|other| self.count(*other));
        let is_own = |other: &&Count| {
            other.kind == Kind::Record
                && other.last == count.last
                && other.sighting.created_at <= time
        };
        if let Some(record) = records
            .filter(is_own)
            .max_by_key(|other| (other.sighting.created_at, &other.thread))
        {
            return Ok(record.to_adopt());
        }
        let mut earlier = self.facts.under(key::reaching(&count.previous_total()))?;
        earlier.retain(|other| *other != id && count.last != Figures::default());
        let predecessors = earlier.iter().filter_map(|other| self.count(*other));
        let offers =
            predecessors.filter_map(|other| Some((other.sighting.created_at, other.to_adopt()?)));
        let nearest = offers.min_by_key(|(at, offer)| {
            (
                *at > time,
                std::cmp::Reverse(*at),
                offer.is_in_fork,
                offer.thread.clone(),
                offer.model.clone(),
            )
        });
        if let Some((_, offer)) = nearest {
            return Ok(Some(offer));
        }
        let copies = same_total.iter().filter_map(|other| self.count(*other));
        let copies = copies.filter(|other| other.thread.is_some() && other.last == count.last);
        let nearest = copies.min_by_key(|other| {
            (
                other.sighting.created_at != time,
                other.is_in_fork,
                &other.thread,
                other.sighting.doc_id,
            )
        });
        Ok(nearest.and_then(Count::to_adopt))
    }

    fn mark_copy(&mut self, id: Id) {
        if let Some(mut count) = self.count(id).cloned() {
            count.is_copy = true;
            self.touched.insert(id, ());
            self.facts.put(Fact::Count(count.into()));
        }
    }

    /// Marks the lines that an ancestor thread has too, among those touched and those that they are copies of.
    fn find_copies(&mut self) -> Result<()> {
        let with_thread =
            |(id, count): (Id, &Count)| Some((id, count.own_thread()?.clone(), count.line()));
        let lines = Vec::from_iter(self.touched_lines().filter_map(with_thread));
        self.facts
            .load(lines.iter().map(|(_, thread, _)| key::thread(thread)))?;

        // Nearly every copy is of a line of the parent, which one lookup shows.
        let mut in_parents = Vec::new();
        for (_, thread, line) in &lines {
            let parent = self.parent(thread)?.filter(|parent| parent != thread);
            in_parents.push(parent.map(|parent| key::held(&parent, *line)));
        }
        self.facts.load(in_parents.iter().flatten().copied())?;
        let mut undecided = BTreeSet::new();
        for ((id, _, line), in_parent) in lines.into_iter().zip(in_parents) {
            match in_parent {
                Some(key) if !self.facts.under(key)?.is_empty() => self.mark_copy(id),
                _ => {
                    undecided.insert(key::originals(line));
                }
            }
        }

        self.facts.load(undecided.iter().copied())?;
        for key in undecided {
            let ids = self.facts.under(key)?;
            let thread_of = |id: Id| {
                let count = self.count(id).filter(|count| !count.is_copy)?;
                Some((id, count.own_thread()?.clone()))
            };
            let alike = Vec::from_iter(ids.into_iter().filter_map(thread_of));
            if alike.len() < 2 {
                continue;
            }
            let holders: HashSet<Text> = alike.iter().map(|(_, thread)| thread.clone()).collect();
            for (id, thread) in alike {
                if self.has_ancestor_among(thread, &holders)? {
                    self.mark_copy(id);
                }
            }
        }
        Ok(())
    }

    fn has_ancestor_among(&mut self, mut thread: Text, threads: &HashSet<Text>) -> Result<bool> {
        let mut passed = HashSet::from_iter([thread.clone()]);
        while let Some(parent) = self
            .parent(&thread)?
            .filter(|parent| passed.insert(parent.clone()))
        {
            if threads.contains(&parent) {
                return Ok(true);
            }
            thread = parent;
        }
        Ok(false)
    }

    fn emit(&mut self, changes: &mut Changes) -> Result<()> {
        let recorded = |count: &Count| Some(key::copied_record(count.own_thread()?, &count.last));
        let keys = Vec::from_iter(
            self.touched_lines()
                .filter_map(|(_, count)| recorded(count)),
        );
        self.facts.load(keys)?;
        for id in Vec::from_iter(self.touched.keys().copied()) {
            let line = self
                .count(id)
                .filter(|count| count.kind == Kind::TokenCount);
            let Some(count) = line.cloned() else {
                continue;
            };
            if count.is_copy {
                changes.sightings.remove(count.sighting.id);
                continue;
            }
            let thread = count.own_thread().cloned();
            let lacks_parent = match self.parent(thread.as_deref().unwrap_or_default())? {
                Some(parent) => !self.thread(&parent)?.is_some_and(|parent| parent.is_stored),
                None => false,
            };
            // The record that a fork copied along with the line is the sighting of that call.
            let is_recorded = match recorded(&count) {
                Some(key) => !self.facts.under(key)?.is_empty(),
                None => false,
            };
            if is_recorded || (lacks_parent && count.is_inherited == Some(true)) {
                changes.sightings.remove(count.sighting.id);
                continue;
            }
            let name = format!("{}:{}", thread.as_deref().unwrap_or_default(), count.line());
            let mut sighting = count.sighting;
            if let Some(adopted) = count.adopted {
                adopt(&mut sighting, adopted);
            }
            sighting.flags.set(
                Flags::FORK_PARENT_MISSING,
                lacks_parent && count.is_inherited.is_none(),
            );
            // The line is written again whenever the rate limits are refreshed.
            sighting.link = Some(Id::of("line").and(&name));
            sighting.own_id = Some(name);
            changes.sightings.replace(sighting);
        }
        Ok(())
    }
}

fn adopt(sighting: &mut Sighting, adopted: Adopted) {
    sighting
        .ties
        .add(TieKind::Session, Id::of(&*adopted.thread), Id::default());
    // A key that is not the log's own name was given at ingest.
    if sighting.key == sighting.run_id {
        sighting.key = adopted.key;
    }
    sighting.run_id = Some(adopted.thread);
    sighting.labels = with_labels(&sighting.labels, &adopted.labels);
    if adopted.model.is_some()
        && (sighting.model.is_none() || sighting.flags.has(Flags::MODEL_GIVEN))
    {
        sighting.model = adopted.model;
        sighting.flags.set(Flags::MODEL_GIVEN, false);
    }
    sighting.provider = sighting.provider.take().or(adopted.provider);
    sighting.service_tier = sighting.service_tier.take().or(adopted.service_tier);
}
