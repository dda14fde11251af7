//! Sets of labels, each kept once. A store has millions of documents and few distinct sets.

use std::collections::BTreeMap;

use foldhash::HashMap;
use indexmap::IndexSet;
use runlake_formats::text::Text;

pub(super) type Labels = BTreeMap<String, String>;

/// Stands for a set of labels. The default is the empty one.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct SetId(usize);

pub(super) struct Sets {
    all: IndexSet<Labels>,
    parsed: HashMap<Text, SetId>,
    filled: HashMap<(SetId, SetId), SetId>,
}

impl Sets {
    pub(super) fn new() -> Self {
        Self {
            all: IndexSet::from([Labels::new()]),
            parsed: HashMap::default(),
            filled: HashMap::default(),
        }
    }

    pub(super) fn add(&mut self, labels: Labels) -> SetId {
        SetId(self.all.insert_full(labels).0)
    }

    pub(super) fn get(&self, id: SetId) -> &Labels {
        &self.all[id.0]
    }

    /// `json` is a value of the column `labels`.
    pub(super) fn parse(&mut self, json: &Text) -> SetId {
        if let Some(id) = self.parsed.get(json) {
            return *id;
        }
        let id = self.add(serde_json::from_str(json).unwrap_or_default());
        self.parsed.insert(json.clone(), id);
        id
    }

    /// Adds to `own` the labels of `more` whose names it lacks.
    pub(super) fn fill(&mut self, own: &mut SetId, more: SetId) {
        if *own == more || more == SetId::default() {
            return;
        }
        let pair = (*own, more);
        *own = match self.filled.get(&pair) {
            Some(id) => *id,
            None => {
                let mut labels = self.get(more).clone();
                labels.extend(self.get(*own).clone());
                self.add(labels)
            }
        };
        self.filled.insert(pair, *own);
    }

    /// Those labels of `id` that `is_kept` holds for, given their names and values.
    pub(super) fn subset(
        &mut self,
        id: SetId,
        is_kept: impl Fn(&Self, &str, &str) -> bool,
    ) -> SetId {
        let mut labels = self.get(id).clone();
        labels.retain(|name, value| is_kept(self, name, value));
        self.add(labels)
    }
}
