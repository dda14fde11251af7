//! What is kept of a Codex thread and its counts, and the keys that it is filed under.

use serde::{Deserialize, Serialize};

use crate::facts::Payload;
use crate::id::Id;
use crate::pack::{pack_fields, pack_numbers};
use crate::rows::Sighting;
use crate::text::Text;

/// Input, output, cache reads, cache writes and reasoning, to compare by.
pub(super) type Figures = [i64; 5];

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Fact {
    Thread(Thread),
    Count(Box<Count>),
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Thread {
    pub(super) name: Text,
    pub(super) parent: Option<Text>,
    /// Its own file was read, and not only a descendant's copy of its first line.
    pub(super) is_stored: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum Kind {
    #[default]
    TokenCount,
    /// A `token_usage_record`. It is a sighting by itself, and is here only to place other lines.
    Record,
    /// One that a fork copied.
    CopiedRecord,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Count {
    pub(super) kind: Kind,
    /// The thread of its file, if the file says.
    pub(super) thread: Option<Text>,
    pub(super) is_in_fork: bool,
    /// Whether it is from the parent's history, if the file marks where that ends.
    pub(super) is_inherited: Option<bool>,
    pub(super) last: Figures,
    pub(super) total: Figures,
    pub(super) sighting: Sighting,
    /// For a line without a thread, what it takes from the line that it continues.
    pub(super) adopted: Option<Adopted>,
    /// An ancestor thread has the same line.
    pub(super) is_copy: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Adopted {
    pub(super) thread: Text,
    pub(super) is_in_fork: bool,
    pub(super) key: Option<Text>,
    pub(super) labels: Text,
    pub(super) model: Option<Text>,
    pub(super) provider: Option<Text>,
    pub(super) service_tier: Option<Text>,
}

pack_numbers! {
    Kind: |kind| kind as i64, |number| [Kind::TokenCount, Kind::Record, Kind::CopiedRecord][number as usize];
}
pack_fields!(Thread: name, parent, is_stored);
pack_fields!(Count: kind, thread, is_in_fork, is_inherited, last, total, sighting, adopted, is_copy);
pack_fields!(Adopted: thread, is_in_fork, key, labels, model, provider, service_tier);

fn hash(start: Id, figures: &Figures) -> Id {
    figures
        .iter()
        .fold(start, |id, count| id.and(count.to_le_bytes()))
}

/// The keys that facts are filed under.
pub(super) mod key {
    use super::{Figures, Id, hash};

    pub(in super::super) fn thread(name: &str) -> Id {
        Id::of("thread").and(name)
    }

    pub(in super::super) fn forks_of(thread: &str) -> Id {
        Id::of("forks").and(thread)
    }

    pub(in super::super) fn lines_of(thread: &str) -> Id {
        Id::of("lines").and(thread)
    }

    pub(in super::super) fn held(thread: &str, line: Id) -> Id {
        line.and("held").and(thread)
    }

    pub(in super::super) fn copied_record(thread: &str, last: &Figures) -> Id {
        hash(Id::of("copied record").and(thread), last)
    }

    /// The lines with these counts that are not known to be copies.
    pub(in super::super) fn originals(line: Id) -> Id {
        line.and("originals")
    }

    pub(in super::super) fn copies(line: Id) -> Id {
        line.and("copies")
    }

    /// The lines with a thread that leave this running total.
    pub(in super::super) fn reaching(total: &Figures) -> Id {
        hash(Id::of("reaching"), total)
    }

    /// The lines without one that start from, or leave, this running total.
    pub(in super::super) fn waiting_for(total: &Figures) -> Id {
        hash(Id::of("waiting"), total)
    }
}

impl Count {
    /// The same for all copies of the line.
    pub(super) fn line(&self) -> Id {
        hash(hash(Id::default(), &self.last), &self.total)
    }

    pub(super) fn previous_total(&self) -> Figures {
        std::array::from_fn(|part| self.total[part] - self.last[part])
    }

    pub(super) fn own_thread(&self) -> Option<&Text> {
        self.thread
            .as_ref()
            .or(self.adopted.as_ref().map(|adopted| &adopted.thread))
    }

    /// What a line that continues this one takes from it.
    pub(super) fn to_adopt(&self) -> Option<Adopted> {
        let Some(thread) = self.thread.clone() else {
            return self.adopted.clone();
        };
        let Sighting {
            key,
            labels,
            model,
            provider,
            service_tier,
            ..
        } = self.sighting.clone();
        Some(Adopted {
            thread,
            is_in_fork: self.is_in_fork,
            key,
            labels,
            model,
            provider,
            service_tier,
        })
    }
}

impl Payload for Fact {
    fn id(&self) -> Id {
        match self {
            Self::Thread(thread) => key::thread(&thread.name),
            Self::Count(count) => count.sighting.doc_id.and("count"),
        }
    }

    fn keys(&self) -> Vec<Id> {
        let count = match self {
            Self::Thread(thread) => {
                return thread
                    .parent
                    .iter()
                    .map(|parent| key::forks_of(parent))
                    .collect();
            }
            Self::Count(count) => count,
        };
        let mut keys = Vec::new();
        if count.thread.is_none() {
            keys.extend([
                key::waiting_for(&count.previous_total()),
                key::waiting_for(&count.total),
            ]);
        }
        let Some(thread) = count.own_thread() else {
            return keys;
        };
        keys.push(key::reaching(&count.total));
        match count.kind {
            Kind::TokenCount if count.is_copy => {
                keys.extend([key::held(thread, count.line()), key::copies(count.line())])
            }
            Kind::TokenCount => keys.extend([
                key::held(thread, count.line()),
                key::originals(count.line()),
                key::lines_of(thread),
            ]),
            Kind::CopiedRecord => keys.push(key::copied_record(thread, &count.last)),
            Kind::Record => {}
        }
        keys
    }
}
