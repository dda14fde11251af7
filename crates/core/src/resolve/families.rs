//! The columns of `runs` that depend on other runs: `root_run_id` and `total_cost_usd`.

use foldhash::HashMap;
use runlake_formats::id::Id;
use runlake_formats::rows::{Edit, Edits, Money, Row, Run};
use runlake_store::{Finder, Result, View};

/// Works both out for the runs of `edits` and for all their relatives. `former_parents` had one of them as a child.
pub(super) fn settle(view: &View, edits: &mut Edits<Run>, former_parents: Vec<Id>) -> Result<()> {
    let runs = with_relatives(view, edits, former_parents)?;
    let parent_of = |id: &Id| {
        runs[id]
            .parent_id()
            .filter(|parent| runs.contains_key(parent))
    };
    let order = children_first(&runs, parent_of);

    let own_costs = runs
        .iter()
        .filter_map(|(id, run)| Some((*id, run.cost_usd?.0)));
    let mut totals = HashMap::from_iter(own_costs);
    for id in &order {
        if let Some((parent, cost)) = parent_of(id).zip(totals.get(id).copied()) {
            let total = totals.entry(parent).or_default();
            *total = total.saturating_add(cost);
        }
    }
    // Runs that name each other in a circle are not in `order`, and stay their own roots.
    let mut roots = HashMap::from_iter(runs.iter().map(|(id, run)| (*id, run.run_id.clone())));
    for id in order.iter().rev() {
        // A parent that was never ingested is the root all the same, so that its sub-agents stay together.
        let above = parent_of(id).map(|parent| roots[&parent].clone());
        if let Some(root) = above.or(runs[id].parent_run_id.clone()) {
            roots.insert(*id, root);
        }
    }
    for (id, mut run) in runs {
        let settled = (roots.remove(&id), totals.get(&id).copied().map(Money));
        if (&run.root_run_id, run.total_cost_usd) != (&settled.0, settled.1) {
            (run.root_run_id, run.total_cost_usd) = settled;
            edits.replace(run);
        }
    }
    Ok(())
}

/// The runs as they will be after `edits`: those that it has, and all that parents and children lead to from there.
fn with_relatives(view: &View, edits: &Edits<Run>, mut keys: Vec<Id>) -> Result<HashMap<Id, Run>> {
    let mut runs = HashMap::default();
    for (&id, edit) in &edits.0 {
        keys.push(Run::children_key(id));
        if let Edit::Replace(run) = edit {
            runs.insert(id, (**run).clone());
            keys.extend(run.parent_id());
        }
    }
    let mut finder = Finder::<Run>::new(view);
    while !keys.is_empty() {
        for run in finder.find(std::mem::take(&mut keys))? {
            let id = run.id();
            if !edits.0.contains_key(&id) {
                keys.push(Run::children_key(id));
                keys.extend(run.parent_id());
                runs.insert(id, run);
            }
        }
    }
    Ok(runs)
}

/// The runs, each before its parent.
fn children_first(runs: &HashMap<Id, Run>, parent_of: impl Fn(&Id) -> Option<Id>) -> Vec<Id> {
    let mut children = HashMap::<Id, usize>::default();
    for parent in runs.keys().filter_map(&parent_of) {
        *children.entry(parent).or_default() += 1;
    }
    let mut ready = Vec::from_iter(runs.keys().copied().filter(|id| !children.contains_key(id)));
    let mut order = Vec::new();
    while let Some(id) = ready.pop() {
        order.push(id);
        if let Some(parent) = parent_of(&id) {
            let waiting = children.entry(parent).or_default();
            *waiting -= 1;
            ready.extend((*waiting == 0).then_some(parent));
        }
    }
    order
}
