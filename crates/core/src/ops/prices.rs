//! Giving a store newer price data.

use runlake_formats::rows::{Call, Edits, PriceFile};
use runlake_store::{Error, Result, Store};

use super::migrate::migrate;
use crate::Progress;
use crate::price::built_in_day;
use crate::resolve::{self, Derivation};

/// What an update of the price data did.
#[derive(Debug, Clone, Default, serde::Serialize)]
#[non_exhaustive]
pub struct PriceUpdateSummary {
    /// The date of the data.
    pub date: chrono::NaiveDate,
    /// The date of the built-in data, if that is newer. This data then serves only the models that it lacks.
    pub newer_built_in: Option<chrono::NaiveDate>,
    /// Calls that had no price, and have one now.
    pub priced_calls: u64,
    /// Calls that still have none.
    pub unpriced_calls: u64,
}

/// Keeps `file` with the store and prices the calls that had no price, in one commit. Unless it `replaces_newer`,
/// it is refused if the store has newer data.
pub fn update(store: &Store, file: &PriceFile, replaces_newer: bool) -> Result<PriceUpdateSummary> {
    migrate(store, &Progress::default())?;
    store.transact(|draft| {
        let settings = draft.settings()?;
        if let Some(stored) = draft.price_file()?
            && stored.date > file.date
            && !replaces_newer
        {
            return Err(Error::invalid(format!(
                "the store has price data of {}, and this is of {} or earlier; to use it all the same, give its date with --date",
                stored.day(),
                file.day()
            )));
        }
        draft.apply(Edits::merging([file.clone()]))?;
        let before = resolve::price_unpriced(
            draft,
            Derivation {
                settings: &settings,
                earlier_prices: None,
            },
        )?;
        let after = draft
            .pick(|call: Call| call.cost_usd.is_none().then_some(()))?
            .len() as u64;
        Ok(PriceUpdateSummary {
            date: file.day(),
            newer_built_in: Some(built_in_day()?).filter(|day| *day > file.day()),
            priced_calls: before - after,
            unpriced_calls: after,
        })
    })
}
