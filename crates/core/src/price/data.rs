//! Price data in the format of Pydantic's `genai-prices`: the snapshot that is compiled in, and the one that a store keeps.

use std::sync::{Arc, LazyLock, Mutex};

use chrono::NaiveDate;
use foldhash::HashMap;
use genai_prices::Calculator;
use runlake_formats::rows::PriceFile;
use runlake_json::json::Parsed;
use runlake_json::time::{MICROS_PER_DAY, Time};
use runlake_store::schema::Table;
use runlake_store::sync::lock;
use runlake_store::{Error, Result, View};

use super::calculators::{Calculators, decode};

/// Made by `prices/snapshot.py`.
const SNAPSHOT: &str = include_str!("../../prices/rates.json");

pub(super) struct Data {
    pub(super) file: PriceFile,
    calculators: Calculators,
}

/// Where price data came from, with the time that it was last changed there. The published list has no date of its own.
#[derive(Clone, Copy)]
pub enum Origin {
    Download(Time),
    File(Time),
}

/// Checks `text`, which is a published list of providers or a snapshot that says its source and date.
pub fn parse_file(text: &str, origin: Origin) -> Result<PriceFile> {
    let (Origin::Download(time) | Origin::File(time)) = origin;
    let mut file = unchecked_file(text, time);
    let models = count_models(&file)?;
    if models == 0 {
        return Err(Error::invalid("it lists no models"));
    }
    // Copying an old file gives it a new time. But the list grows, so a newer one has more models.
    let snapshot = Data::snapshot()?;
    let has_grown = models > count_models(&snapshot.file)?;
    let says_date = Parsed::new(text.trim()).root().get("date").time().is_some();
    if matches!(origin, Origin::File(_)) && !says_date && !has_grown {
        file.date = file.date.min(Time(snapshot.file.date.0 - MICROS_PER_DAY));
    }
    Ok(file)
}

fn count_models(file: &PriceFile) -> Result<usize> {
    let whole = decode(&file.providers)?;
    Ok(whole
        .providers()
        .map(|provider| provider.models().count())
        .sum())
}

/// The date of the snapshot that is compiled in.
pub fn built_in_day() -> Result<NaiveDate> {
    Ok(Data::snapshot()?.file.day())
}

fn unchecked_file(text: &str, now: Time) -> PriceFile {
    let parsed = Parsed::new(text.trim());
    let root = Some(parsed.root())
        .filter(|root| root.raw().len() == text.trim().len())
        .unwrap_or_default();
    let day = root
        .get("date")
        .time()
        .unwrap_or(now)
        .0
        .div_euclid(MICROS_PER_DAY);
    PriceFile {
        source: root
            .get("source")
            .str()
            .as_deref()
            .unwrap_or("genai-prices")
            .into(),
        date: Time(day * MICROS_PER_DAY),
        providers: Some(root.get("providers"))
            .filter(|list| list.exists())
            .map_or(text, |list| list.raw())
            .into(),
    }
}

impl Data {
    fn new(file: PriceFile) -> Result<Self> {
        let calculators = Calculators::new(&file.providers)?;
        Ok(Self { file, calculators })
    }

    /// The calculator for `model` at `provider`, if the data has that provider.
    pub(super) fn calculator_for(
        &self,
        provider: Option<&str>,
        model: &str,
    ) -> Option<Arc<Calculator>> {
        self.calculators.find(&self.file.providers, provider, model)
    }

    /// One that has all its providers.
    pub(super) fn whole(&self) -> Result<Calculator> {
        decode(&self.file.providers)
    }

    pub(super) fn snapshot() -> Result<Arc<Self>> {
        static DATA: LazyLock<Result<Arc<Data>>> =
            LazyLock::new(|| Data::new(unchecked_file(SNAPSHOT, Time(0))).map(Arc::new));
        DATA.clone()
    }

    /// The data that `view` keeps. Decoding takes longer than a small commit, so it is done once for each file.
    pub(super) fn stored(view: &View) -> Result<Option<Arc<Self>>> {
        static DECODED: LazyLock<Mutex<HashMap<String, Arc<Data>>>> = LazyLock::new(Mutex::default);
        const KEPT: usize = 8;
        let Some(stored) = view.state.files_of(Table::Prices).last() else {
            return Ok(None);
        };
        if let Some(data) = lock(&DECODED).get(&stored.name) {
            return Ok(Some(data.clone()));
        }
        let data = view.price_file()?.map(Self::new).transpose()?.map(Arc::new);
        let mut decoded = lock(&DECODED);
        if decoded.len() >= KEPT {
            decoded.clear();
        }
        decoded.extend(data.clone().map(|data| (stored.name.clone(), data)));
        Ok(data)
    }

    /// Noon on the data's own date, at which a call without a time is priced. Rates that start later do not apply.
    pub(super) fn today(&self) -> Time {
        Time(self.file.date.0 + MICROS_PER_DAY / 2)
    }
}
