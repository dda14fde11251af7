//! Writing a store anew from its documents, inside one draft. Rebuild, migration and erasure all do this.
//!
//! [`retry`] gives rejects another chance, [`order`] puts the documents back in the order of their
//! logs, and [`follow`] has the readers follow those again. From there on it is an ingest.
//!
//! With a [`Scope`], only its documents take that way, and the rest of the store stays as it is.

mod follow;
mod job;
mod order;
mod retry;
mod scope;

use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashSet;
use runlake_formats::facts::Findings;
use runlake_formats::id::Id;
use runlake_formats::reader::ReadStats;
use runlake_formats::rows::{Annotation, Document, Edits, Embedding, PriceFile, Reject, Tombstone};
use runlake_json::redact::RULES_VERSION;
use runlake_json::time::Time;
use runlake_store::schema::Table;
use runlake_store::settings::Settings;
use runlake_store::{Draft, Result, StoredRow, View};

pub(crate) use self::scope::Scope;
use crate::Progress;
use crate::resolve::{self, Derivation, EarlierPrices};
use crate::write::chunk::Deriver;
use crate::write::{check_types, commit, pipeline};

/// Which calls are priced again. A call whose counts, model or time change always is.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Repricing {
    #[default]
    None,
    Since(Time),
    All,
}

/// Changes to what is stored, which are made before anything is derived from it.
pub(crate) trait Amend: Sync {
    fn document(&self, document: &mut Document) -> Result<()>;

    fn reject(&self, reject: Reject) -> Reject;

    /// `None` if it is to go.
    fn embedding(&self, embedding: Embedding) -> Option<Embedding>;
}

#[derive(Default)]
pub(crate) struct Plan<'a> {
    pub(crate) repricing: Repricing,
    pub(crate) retries_rejects: bool,
    /// Documents, rejects and calls to leave out, now and for good.
    pub(crate) erased: HashSet<Id>,
    pub(crate) amend: Option<&'a dyn Amend>,
    /// Is shown what the readers find.
    pub(crate) watcher: Option<&'a (dyn Fn(&Findings) + Sync)>,
    pub(crate) progress: Progress,
    /// Has all the documents that `erased` and `amend` change. With it, no call is priced again and no reject retried.
    pub(crate) scope: Option<&'a Scope>,
}

impl Plan<'_> {
    fn add_tombstones(&self, draft: &mut Draft) -> Result<()> {
        draft.apply(Edits::merging(
            self.erased.iter().map(|id| Tombstone { id: *id }),
        ))?;
        draft.write_index_run()
    }

    fn embedding(&self, embedding: Embedding) -> Option<Embedding> {
        match self.amend {
            _ if self.erased.contains(&embedding.doc_id) => None,
            Some(amend) => amend.embedding(embedding),
            None => Some(embedding),
        }
    }

    fn reject(&self, reject: Reject) -> Option<Reject> {
        match self.amend {
            _ if self.erased.contains(&reject.reject_id) => None,
            Some(amend) => Some(amend.reject(reject)),
            None => Some(reject),
        }
    }
}

/// Replaces all that `draft` holds by what follows from the documents of `old`, which is a committed state.
pub(crate) fn rederive(old: &View, draft: &mut Draft, plan: &Plan) -> Result<ReadStats> {
    let settings = match plan.repricing {
        Repricing::None => old.settings_as_read()?,
        Repricing::Since(_) | Repricing::All => old.settings()?,
    };
    check_types(&settings.types)?;
    let earlier_prices = match (plan.scope, plan.repricing) {
        (Some(scope), _) => Some(EarlierPrices::knowing(old, scope.calls.clone())),
        (None, Repricing::None) => Some(EarlierPrices::new(old, None)?),
        (None, Repricing::Since(time)) => Some(EarlierPrices::new(old, Some(time))?),
        (None, Repricing::All) => None,
    };
    let derivation = Derivation {
        settings: &settings,
        earlier_prices: earlier_prices.as_ref(),
    };
    let (files, documents) = match plan.scope {
        Some(scope) => {
            clear_scope(old, draft, plan, scope, derivation)?;
            (&[][..], scope.documents.clone())
        }
        None => (
            old.state.files_of(Table::Documents),
            clear_all(old, draft, plan, &settings)?,
        ),
    };
    let total = files.iter().map(|file| file.rows).sum::<u64>() + documents.len() as u64;

    let deriver = Deriver::of_stored(&draft.files, &settings);
    let follower = follow::Follower {
        deriver: &deriver,
        erased: &plan.erased,
        amend: plan.amend,
        has_v1_ids: old.has_v1_ids(),
        v1_ids: Default::default(),
    };
    let done = AtomicU64::new(0);
    let work = |job: Result<job::Job>| {
        let job = job?;
        let rows = job.documents.num_rows() as u64;
        let chunk = follower.job(job)?;
        if let Some((watcher, found)) = plan.watcher.zip(chunk.found.as_ref()) {
            watcher(found);
        }
        plan.progress
            .report(done.fetch_add(rows, Ordering::Relaxed) + rows, Some(total));
        Ok(vec![chunk])
    };
    let mut stats = ReadStats::default();
    let jobs = order::Jobs::new(old, files, documents)?;
    pipeline::run(
        old.files.sizes,
        jobs,
        |_, job| [work(job)],
        |mut chunks| {
            // The index still has the documents of a scope.
            let add = if plan.scope.is_some() {
                commit::add_all
            } else {
                commit::add
            };
            add(draft, &mut chunks, &deriver, derivation)?;
            chunks.into_iter().for_each(|chunk| stats.add(chunk.stats));
            Ok(())
        },
    )?;
    follower.file_aliases(draft)?;
    if plan.repricing == Repricing::None {
        // The prices that were kept may be those of other settings or rules, and a rebuild is then still due.
        draft
            .meta()
            .derived_with
            .extend(&old.state.meta.derived_with);
    }
    Ok(stats)
}

/// Leaves `draft` with only the tables that are not derived. Returns the documents that rejects have become.
fn clear_all(
    old: &View,
    draft: &mut Draft,
    plan: &Plan,
    settings: &Settings,
) -> Result<Vec<Document<'static>>> {
    draft.start_over();
    draft.meta().derived_with.clear();
    draft.meta().read_with.clear();
    draft.meta().read_under = Default::default();
    draft.meta().unread = 0;
    draft.meta().unscanned = 0;
    draft.meta().unscanned_by = RULES_VERSION;
    draft.meta().has_v1_ids = old.has_v1_ids();

    carry_over(old, draft, |row: Tombstone| Some(row))?;
    plan.add_tombstones(draft)?;
    carry_over(old, draft, |row| plan.embedding(row))?;
    carry_over(old, draft, |row: Annotation| Some(row))?;
    carry_over(old, draft, |row: PriceFile| Some(row))?;
    let mut retried = retry::Retried::default();
    carry_over(old, draft, |reject| match plan.reject(reject) {
        Some(reject) if plan.retries_rejects && plan.amend.is_none() => {
            retried.retry(reject, old, settings)
        }
        other => other,
    })?;
    retried.into_documents(old)
}

/// Leaves `draft` with all that `old` has but the documents of `scope` and their rows.
fn clear_scope(
    old: &View,
    draft: &mut Draft,
    plan: &Plan,
    scope: &Scope,
    derivation: Derivation,
) -> Result<()> {
    draft.go_back_to(old);
    draft.meta().unread = old.state.meta.unread.saturating_sub(scope.stats.unread);
    draft.meta().unscanned = old
        .state
        .meta
        .unscanned
        .saturating_sub(scope.stats.unscanned);

    plan.add_tombstones(draft)?;
    amend_rows(draft, old.rows_with(scope.ids.iter().copied())?, |row| {
        plan.embedding(row)
    })?;
    for file in old.state.files_of(Table::Rejects) {
        amend_rows(draft, old.rows(file)?, |reject| plan.reject(reject))?;
    }
    draft.beside(
        &[Table::Documents],
        |draft| draft.remove_documents(&scope.ids),
        |draft| resolve::apply_changes(draft, scope.removals(), derivation),
    )?;
    draft.write_index_run()
}

/// Has each of the stored `rows` become what `amend` leaves of it.
fn amend_rows<R: StoredRow>(
    draft: &mut Draft,
    rows: Vec<R>,
    amend: impl Fn(R) -> Option<R>,
) -> Result<()> {
    let mut edits = Edits::default();
    for row in rows {
        match amend(row.clone()) {
            None => edits.remove(row.id()),
            Some(new) if new != row => edits.replace(new),
            Some(_) => {}
        }
    }
    draft.apply(edits)
}

/// Copies what `keep` leaves of a table that is not derived.
fn carry_over<R: StoredRow>(
    old: &View,
    draft: &mut Draft,
    mut keep: impl FnMut(R) -> Option<R>,
) -> Result<()> {
    for file in old.state.files_of(R::TABLE) {
        draft.apply(Edits::merging(
            old.rows::<R>(file)?.into_iter().filter_map(&mut keep),
        ))?;
        draft.write_index_run()?;
    }
    Ok(())
}
