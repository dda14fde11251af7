//! The same calls at the rates of another model.

use arrow::array::RecordBatch;
use runlake_formats::text::Text;
use runlake_store::{Error, Result};

use crate::price::Prices;
use crate::wording::printable;

pub(super) struct OtherModel<'a> {
    prices: &'a Prices<'a>,
    name: Text,
}

impl<'a> OtherModel<'a> {
    pub(super) fn new(prices: &'a Prices<'a>, name: &str) -> Result<Self> {
        if !prices.has_rates_for(name) {
            return Err(Error::invalid(format!(
                "there are no rates for `{}`; try `runlake prices update`, or add your own to the settings",
                printable(name)
            )));
        }
        Ok(Self {
            prices,
            name: name.into(),
        })
    }

    /// The calls of `batch` with other costs. They keep their own model and provider, by which they may be grouped.
    pub(super) fn reprice(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        self.prices.pricer().change_calls(batch, |pricer, call| {
            let model = call.model.replace(self.name.clone());
            let provider = call.provider.take();
            // A region is one of the host that had the call.
            call.inference_geo = None;
            pricer.price(call, std::iter::empty());
            (call.model, call.provider) = (model, provider);
        })
    }
}
