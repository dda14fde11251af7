//! Providers' bills beside the store's calls, by UTC day and model, and why they differ.
//!
//! 1. [`json`] and [`Sheet`](crate::sheet::Sheet) make a table of each file, [`bill`] reads its lines, and
//!    [`pages`] looks for what is missing or there twice.
//! 2. [`sides`] adds up those lines and our calls under the names that [`models`] finds for both.
//! 3. [`factor`] finds the rate that each model was billed at, and [`split`] divides each difference.

mod bill;
mod columns;
mod factor;
mod json;
mod line;
mod models;
mod pages;
mod present;
mod sides;
mod split;

use std::path::Path;

use runlake_store::{Result, View};

use self::bill::Bill;
pub use self::present::Reconciliation;
use self::sides::Sides;
use crate::price::Prices;
use crate::time::TimeRange;

/// Which days to set side by side.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ReconcileOptions {
    /// The UTC days that begin in this range. An end that it lacks is that of the bills.
    pub range: TimeRange,
    /// Only calls of this key.
    pub key: Option<String>,
}

impl ReconcileOptions {
    crate::builders! {
        with_range: range = impl Into<TimeRange>,
        with_key: key = Some(impl Into<String>),
    }
}

/// Bills that have been read.
pub struct Bills(Vec<Bill>);

impl Bills {
    pub fn read(files: &[impl AsRef<Path>]) -> Result<Self> {
        let mut bills = Vec::new();
        for file in files {
            bills.extend(Bill::read(file.as_ref())?);
        }
        Ok(Self(bills))
    }
}

/// `is_chosen` is asked of each call's id.
pub fn reconcile(
    view: &View,
    bills: Bills,
    options: &ReconcileOptions,
    is_chosen: impl Fn(&str) -> bool + Sync,
) -> Result<Reconciliation> {
    options.range.check()?;
    let rates = view.settings()?.prices;
    let prices = Prices::new(view, &rates)?;
    let sides = Sides::new(view, &prices, bills.0, options, is_chosen)?;
    let factors = factor::find(&sides, &prices, &Prices::new(view, &[])?);
    Ok(Reconciliation::new(&sides, &factors))
}
