//! Writing a store anew from its documents, inside one draft. Rebuild, migration and erasure all do this.
//!
//! [`retry`] gives rejects another chance, [`order`] puts the documents back in the order of their
//! logs, and [`follow`] has the readers follow those again. From there on it is an ingest.

mod follow;
mod job;
mod order;
mod retry;

use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashSet;
use runlake_formats::facts::Findings;
use runlake_formats::id::Id;
use runlake_formats::reader::ReadStats;
use runlake_formats::rows::{Document, Edits, Embedding, PriceFile, Reject, Tombstone};
use runlake_json::redact::RULES_VERSION;
use runlake_json::time::Time;
use runlake_store::schema::Table;
use runlake_store::{Draft, Result, StoredRow, View};

use crate::Progress;
use crate::resolve::{Derivation, EarlierPrices};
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
}

/// Replaces all that `draft` holds by what follows from the documents of `old`, which is a committed state.
pub(crate) fn rederive(old: &View, draft: &mut Draft, plan: &Plan) -> Result<ReadStats> {
    let settings = match plan.repricing {
        Repricing::None => old.settings_as_read()?,
        Repricing::Since(_) | Repricing::All => old.settings()?,
    };
    check_types(&settings.types)?;
    draft.start_over();
    draft.meta().derived_with.clear();
    draft.meta().read_with.clear();
    draft.meta().read_under = Default::default();
    draft.meta().unread = 0;
    draft.meta().unscanned = 0;
    draft.meta().unscanned_by = RULES_VERSION;
    draft.meta().has_v1_ids = old.has_v1_ids();
    carry_over(old, draft, |row: Tombstone| Some(row))?;
    draft.apply(Edits::merging(
        plan.erased.iter().map(|id| Tombstone { id: *id }),
    ))?;
    draft.write_index_run()?;
    carry_over(old, draft, |row: Embedding| match plan.amend {
        _ if plan.erased.contains(&row.doc_id) => None,
        Some(amend) => amend.embedding(row),
        None => Some(row),
    })?;
    carry_over(old, draft, |row: PriceFile| Some(row))?;
    let mut retried = retry::Retried::default();
    carry_over(old, draft, |reject: Reject| match plan.amend {
        _ if plan.erased.contains(&reject.reject_id) => None,
        Some(amend) => Some(amend.reject(reject)),
        None if plan.retries_rejects => retried.retry(reject, old, &settings),
        None => Some(reject),
    })?;

    let deriver = Deriver::of_stored(&draft.files, &settings);
    let earlier_prices = match plan.repricing {
        Repricing::None => Some(EarlierPrices::new(old, None)?),
        Repricing::Since(time) => Some(EarlierPrices::new(old, Some(time))?),
        Repricing::All => None,
    };
    let derivation = Derivation {
        settings: &settings,
        earlier_prices: earlier_prices.as_ref(),
    };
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
        plan.progress.report(
            done.fetch_add(rows, Ordering::Relaxed) + rows,
            Some(old.count(Table::Documents)),
        );
        Ok(vec![chunk])
    };
    let mut stats = ReadStats::default();
    let jobs = order::Jobs::new(old, retried.into_documents(old)?)?;
    pipeline::run(
        old.files.sizes,
        jobs,
        |_, job| [work(job)],
        |mut chunks| {
            commit::add(draft, &mut chunks, &deriver, derivation)?;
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
