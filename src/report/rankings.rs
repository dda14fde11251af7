//! The costs of the whole range, by a column or a label.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use runlake_core::ops::usage::{Cell, Sums, UsageTable};
use serde_json::{Value, json};

/// How many values the page has. One more row has the sum of the rest.
pub(super) const VALUES: usize = 1_000;
/// The labels that say who spent the money, the most telling first.
pub(super) const OWNERS: [&str; 3] = ["service", "team", "project"];

pub(super) type Labels = BTreeMap<String, String>;

pub(super) fn parse_labels(text: &str) -> Labels {
    serde_json::from_str(text).unwrap_or_default()
}

pub(super) fn usd(nanos: i128) -> f64 {
    nanos as f64 / 1e9
}

pub(super) fn figures(sums: &Sums) -> Value {
    let [input, output, cache_read, _, _, tokens] = sums.tokens;
    json!({"calls": sums.calls, "input": input, "output": output, "cacheRead": cache_read, "tokens": tokens, "cost": sums.known_cost().map(usd), "unpriced": sums.unpriced})
}

pub(super) fn named(cells: &[Cell], sums: &Sums) -> Value {
    json!({"names": Vec::from_iter(cells.iter().map(Cell::text)), "figures": figures(sums)})
}

pub(super) struct Ranking {
    pub(super) name: String,
    /// The dearest first.
    rows: Vec<(Vec<Cell>, Sums)>,
    omitted: usize,
    others: Sums,
    /// The calls that have no value.
    unknown: Sums,
}

impl Ranking {
    pub(super) fn new(name: &str, mut groups: BTreeMap<Vec<Cell>, Sums>) -> Self {
        let unknown = groups.remove(&vec![Cell::Unknown]).unwrap_or_default();
        let mut ranked = Vec::from_iter(&groups);
        ranked.sort_by_key(|(_, sums)| Reverse((sums.cost, sums.tokens[5])));
        let (rows, omitted) = ranked.split_at(VALUES.min(ranked.len()));
        let mut others = Sums::default();
        omitted.iter().for_each(|(_, sums)| others.add(sums));
        Self {
            name: name.into(),
            rows: rows
                .iter()
                .map(|(cells, sums)| (cells.to_vec(), **sums))
                .collect(),
            omitted: omitted.len(),
            others,
            unknown,
        }
    }

    /// One for each label that is `asked` for, or else for all. `sets` is the table by all labels together. Those that
    /// most calls have come first.
    pub(super) fn of_labels(sets: &UsageTable, asked: &[String]) -> Vec<Self> {
        let parsed = |cells: &[Cell]| parse_labels(cells[0].text().unwrap_or_default());
        let mut names = BTreeSet::from_iter(
            sets.groups
                .keys()
                .flat_map(|cells| parsed(cells).into_keys()),
        );
        let is_asked = |name: &String| {
            asked
                .iter()
                .any(|asked| asked.trim_start_matches("label:") == name)
        };
        if names.iter().any(is_asked) {
            names.retain(is_asked);
        }
        let mut labels = Vec::from_iter(
            names
                .into_iter()
                .map(|name| (name, BTreeMap::<_, Sums>::new())),
        );
        for (cells, sums) in &sets.groups {
            let set = parsed(cells);
            for (name, values) in &mut labels {
                let value = Cell::new(set.get(name).map(String::as_str));
                values.entry(vec![value]).or_default().add(sums);
            }
        }
        let calls = sets.total().calls.max(1);
        let mut rankings = Vec::from_iter(
            labels
                .into_iter()
                .map(|(name, values)| Self::new(&name, values)),
        );
        rankings.sort_by_key(|ranking| {
            let quarters_without = 4 * ranking.unknown.calls / calls;
            let owner = OWNERS.iter().position(|owner| *owner == ranking.name);
            (quarters_without, owner.unwrap_or(OWNERS.len()))
        });
        rankings
    }

    /// Its values, the dearest first.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.rows.iter().filter_map(|(cells, _)| cells[0].text())
    }

    pub(super) fn to_json(&self) -> Value {
        let rows = Vec::from_iter(self.rows.iter().map(|(cells, sums)| named(cells, sums)));
        json!({"name": self.name, "rows": rows, "omitted": self.omitted, "others": figures(&self.others), "unknown": figures(&self.unknown)})
    }
}
