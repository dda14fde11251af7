//! Giving a store newer price data.

use crate::migrate::migrate;
use crate::resolve::{self, Edits, Rules, Wanted};
use crate::schema::{Call, PriceFile};
use crate::store::Store;
use crate::{Progress, Result};

/// What an update of the price data did.
#[derive(Debug, Clone, Default, serde::Serialize)]
#[non_exhaustive]
pub struct PriceUpdateSummary {
    /// The date of the data.
    pub date: chrono::NaiveDate,
    /// Calls that had no price, and have one now.
    pub priced_calls: u64,
    /// Calls that still have none.
    pub unpriced_calls: u64,
}

/// Keeps `file` with the store and prices the calls that had no price, in one commit.
pub fn update(store: &Store, file: &PriceFile) -> Result<PriceUpdateSummary> {
    migrate(store, &Progress::default())?;
    store.transact(|draft| {
        let settings = draft.settings()?;
        Edits::merging([file.clone()]).apply(draft)?;
        let before = resolve::price_unpriced(
            draft,
            Rules {
                settings: &settings,
                wanted: Wanted::Everything,
                earlier_prices: None,
            },
        )?;
        let after = draft
            .pick(|call: Call| call.cost_usd.is_none().then_some(()))?
            .len() as u64;
        Ok(PriceUpdateSummary {
            date: file.day(),
            priced_calls: before - after,
            unpriced_calls: after,
        })
    })
}
