//! Newer price data, and the rates of a model.

use std::io::Read;
use std::time::Duration;

use chrono::{DateTime, NaiveDate, NaiveTime, Utc};
use runlake_core::price::{Origin, PUBLISHED_URL, Prices, parse_file};
use runlake_core::source::{ByteStream, decode};
use runlake_formats::rows::PriceFile;
use runlake_json::time::Time;

use super::DocumentStore;
use crate::{Error, ModelPrices, PriceUpdateSummary, Result};

/// Some fifty times the size of the published file.
const MAX_BYTES: usize = 64 << 20;

/// Price data in the format of Pydantic's `genai-prices`, which has been checked.
#[derive(Debug, Clone)]
pub struct PriceData {
    file: PriceFile,
    /// The user said its date.
    is_dated_by_user: bool,
}

impl PriceData {
    /// Where its makers publish it.
    pub const PUBLISHED_URL: &str = PUBLISHED_URL;

    /// Reads a file. The published list has no date, so it takes the file's if it has more models than the built-in
    /// data, and otherwise counts as older than that. Blocks.
    pub fn read(path: impl AsRef<std::path::Path>) -> Result<Self> {
        let name = path.as_ref().display();
        let file = std::fs::File::open(&path).map_err(|error| Error::io("read", &name, error))?;
        let changed = file.metadata().and_then(|metadata| metadata.modified());
        let origin = Origin::File(at_most_now(changed.ok().map(DateTime::from)));
        Self::check(Box::new(file), &name.to_string(), origin)
    }

    /// Says on which day it was current. It then also replaces newer data that a store has.
    #[must_use]
    pub fn with_date(mut self, day: NaiveDate) -> Self {
        self.file.date = day.and_time(NaiveTime::MIN).and_utc().into();
        self.is_dated_by_user = true;
        self
    }

    /// Downloads it, dated today unless the server says when it last changed. `timeout` is for the whole download.
    pub async fn fetch(url: &str, timeout: Duration) -> Result<Self> {
        // The URL may hold a password or a key.
        let failed = |error: reqwest::Error| {
            let error = error.without_url();
            let cause = if error.is_timeout() {
                format!("it took over {} s", timeout.as_secs())
            } else {
                error.to_string()
            };
            Error::unavailable(format!("cannot download the price data: {cause}"))
                .with_source(error)
        };
        let client = reqwest::Client::builder()
            .timeout(timeout)
            .build()
            .map_err(failed)?;
        let mut response = client
            .get(url)
            .send()
            .await
            .and_then(reqwest::Response::error_for_status)
            .map_err(failed)?;
        let changed = response.headers().get(reqwest::header::LAST_MODIFIED);
        let changed =
            changed.and_then(|value| DateTime::parse_from_rfc2822(value.to_str().ok()?).ok());
        let origin = Origin::Download(at_most_now(changed.map(|time| time.to_utc())));
        let mut bytes = Vec::new();
        while bytes.len() <= MAX_BYTES
            && let Some(chunk) = response.chunk().await.map_err(failed)?
        {
            bytes.extend(chunk);
        }
        tokio::task::spawn_blocking(move || {
            Self::check(
                Box::new(std::io::Cursor::new(bytes)),
                "the download",
                origin,
            )
        })
        .await?
    }

    fn check(reader: ByteStream, name: &str, origin: Origin) -> Result<Self> {
        let refused = |problem: &dyn std::fmt::Display| {
            Error::invalid(format!(
                "{name} is not price data of genai-prices: {problem}"
            ))
        };
        let mut text = String::new();
        let read = decode(reader)
            .and_then(|reader| reader.take(MAX_BYTES as u64 + 1).read_to_string(&mut text));
        if read.map_err(|error| refused(&error))? > MAX_BYTES {
            return Err(refused(&format_args!(
                "it is larger than the limit of {} MiB",
                MAX_BYTES >> 20
            )));
        }
        Ok(Self {
            file: parse_file(&text, origin).map_err(|error| refused(&error))?,
            is_dated_by_user: false,
        })
    }
}

fn at_most_now(time: Option<DateTime<Utc>>) -> Time {
    time.map_or(Time::now(), |time| Time::now().min(time.into()))
}

impl DocumentStore {
    /// Keeps `data` with the store, for all its writers, and prices the calls that had no price.
    /// The others keep theirs until a [`rebuild`](Self::rebuild). It fails if the store has newer data. Blocks.
    pub fn update_prices(&self, data: &PriceData) -> Result<PriceUpdateSummary> {
        runlake_core::ops::prices::update(&self.store, &data.file, data.is_dated_by_user)
    }

    /// The rates that apply to a model, at `provider` or else at the one that its name implies. Blocks.
    ///
    /// ```
    /// let store = runlake::DocumentStore::temporary()?;
    /// assert_eq!(store.prices("gpt-4o", None)?.rates[0].usd["input_mtok"], 2.5);
    /// # Ok::<(), runlake::Error>(())
    /// ```
    pub fn prices(&self, model: &str, provider: Option<&str>) -> Result<ModelPrices> {
        let view = self.store.view()?;
        Prices::new(&view, &view.settings()?.prices)?.show(provider, model)
    }
}
