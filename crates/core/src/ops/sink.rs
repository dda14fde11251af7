//! Where the records of an ingest end. Each [`Sink`] says what it needs, and the pipeline works out nothing else.

use runlake_formats::reader::Needs;
use runlake_formats::rows::Call;
use runlake_store::{Result, Store};

use super::upkeep::Upkeep;
use crate::resolve::Derivation;
use crate::resolve::held::{Held, Settled};
use crate::write::chunk::{Chunk, Deriver};
use crate::write::{Account, commit_batch};

pub(crate) trait Sink {
    fn needs(&self) -> Needs;

    /// Takes the next chunks, in the order of their inputs.
    fn take(&mut self, chunks: Vec<Chunk>, deriver: &Deriver, account: &mut Account) -> Result<()>;

    /// Comes after the last chunks.
    fn finish(&mut self, _deriver: &Deriver, _account: &mut Account) -> Result<()> {
        Ok(())
    }
}

/// Commits each batch to a store. One that is not temporary needs all.
pub(crate) struct Commits<'a> {
    store: &'a Store,
    needs: Needs,
    /// There once an input has paused, and so may go on for any time.
    upkeep: Option<Upkeep>,
}

impl<'a> Commits<'a> {
    pub(crate) fn new(store: &'a Store, needs: Needs) -> Self {
        Self {
            store,
            needs,
            upkeep: None,
        }
    }
}

impl Sink for Commits<'_> {
    fn needs(&self) -> Needs {
        self.needs
    }

    fn take(&mut self, chunks: Vec<Chunk>, deriver: &Deriver, account: &mut Account) -> Result<()> {
        let is_paused = chunks.last().is_some_and(|chunk| chunk.is_urgent);
        commit_batch(self.store, chunks, deriver, account)?;
        if is_paused {
            self.upkeep
                .get_or_insert_with(|| Upkeep::start(self.store))
                .ask();
        }
        Ok(())
    }

    fn finish(&mut self, _deriver: &Deriver, _account: &mut Account) -> Result<()> {
        self.upkeep = None;
        Ok(())
    }
}

/// Builds `usage` in an empty temporary store, and `documents` if it needs those.
pub(crate) struct UsageRows<'a> {
    store: &'a Store,
    needs: Needs,
    held: Held,
}

impl<'a> UsageRows<'a> {
    pub(crate) fn new(store: &'a Store, needs: Needs) -> Self {
        let held = Held::new(&store.files.sizes);
        Self { store, needs, held }
    }
}

impl Sink for UsageRows<'_> {
    fn needs(&self) -> Needs {
        self.needs
    }

    fn take(
        &mut self,
        mut chunks: Vec<Chunk>,
        deriver: &Deriver,
        account: &mut Account,
    ) -> Result<()> {
        hold_parcels(&mut self.held, &mut chunks)?;
        for chunk in &mut chunks {
            chunk.rejects.clear();
            chunk.finished.clear();
        }
        commit_batch(self.store, chunks, deriver, account)
    }

    fn finish(&mut self, deriver: &Deriver, account: &mut Account) -> Result<()> {
        let derivation = deriver.derivation();
        let settled = settle_or_commit(&mut self.held, self.store, derivation, account)?;
        let calls = self.store.transact(|draft| {
            draft.meta().unread = account.stats.unread;
            let calls = settled
                .as_ref()
                .map(|settled| settled.write(draft, derivation));
            calls.transpose()
        })?;
        account.calls.add(calls.unwrap_or_default());
        Ok(())
    }
}

/// Gives the calls to `add_up`, a batch at a time and on every core. Only if too many belong together do they go to
/// the empty temporary store instead.
pub(crate) struct Sums<'a, F, S> {
    store: &'a Store,
    held: Held,
    add_up: F,
    pub(crate) sums: Vec<S>,
}

impl<'a, F, S> Sums<'a, F, S> {
    pub(crate) fn new(store: &'a Store, add_up: F) -> Self {
        Self {
            store,
            held: Held::new(&store.files.sizes),
            add_up,
            sums: Vec::new(),
        }
    }
}

impl<F: Fn(&[Box<Call>]) -> Result<S> + Sync, S: Send> Sink for Sums<'_, F, S> {
    fn needs(&self) -> Needs {
        Needs::CALLS
    }

    fn take(
        &mut self,
        mut chunks: Vec<Chunk>,
        _deriver: &Deriver,
        account: &mut Account,
    ) -> Result<()> {
        hold_parcels(&mut self.held, &mut chunks)?;
        account.add(chunks);
        Ok(())
    }

    fn finish(&mut self, deriver: &Deriver, account: &mut Account) -> Result<()> {
        let derivation = deriver.derivation();
        let Some(settled) = settle_or_commit(&mut self.held, self.store, derivation, account)?
        else {
            return Ok(());
        };
        let view = self.store.view()?;
        let add_up = &self.add_up;
        // Each batch has a cost of its own, in the look-up of its models and in its table.
        let rows = 4 * view.files.sizes.shard_rows();
        let (sums, calls) =
            settled.for_each_priced_batch(&view, derivation, rows, |_, calls| add_up(&calls))?;
        self.sums = sums;
        account.calls.add(calls);
        Ok(())
    }
}

fn hold_parcels(held: &mut Held, chunks: &mut [Chunk]) -> Result<()> {
    for chunk in chunks {
        if let Some(parcel) = chunk.parcel.take() {
            held.add(parcel)?;
        }
    }
    Ok(())
}

/// Leaves the repeats out of `held`, and settles the rest. `None` if too many rows belong together for that, and the
/// temporary `store` got their calls instead.
fn settle_or_commit(
    held: &mut Held,
    store: &Store,
    derivation: Derivation,
    account: &mut Account,
) -> Result<Option<Settled>> {
    account.summary.known += held.leave_out_repeats(&mut account.stats)?;
    let settled = held.settle(&store.view()?)?;
    if settled.is_none() {
        account.calls.add(held.commit(store, derivation)?);
    }
    Ok(settled)
}
