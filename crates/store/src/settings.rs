//! What a store is told about its users' logs: labels, record types, prices, retention and views.

use std::collections::BTreeMap;
use std::io::Read;

use chrono::NaiveDate;
use runlake_formats::formats::readers_version;
use runlake_formats::id::Id;
use runlake_formats::label_map::LabelMap;
use runlake_formats::reader::ReaderSettings;
use runlake_models::TypeOverride;
use serde::{Deserialize, Deserializer, Serialize};

use crate::{Error, Result};

/// The file, in the store's folder, that users edit.
pub const FILE: &str = "settings.toml";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Label names, each with the JSON pointer to its value.
    pub labels: BTreeMap<String, String>,
    pub types: Vec<TypeOverride>,
    pub prices: Vec<Rate>,
    pub otlp: Otlp,
    #[serde(skip_serializing_if = "runlake_formats::rows::is_default")]
    pub counts: Counts,
    #[serde(skip_serializing_if = "runlake_formats::rows::is_default")]
    pub retention: Retention,
    /// View names, each with its query.
    pub views: BTreeMap<String, String>,
    /// What `label --map` has kept.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub label_maps: Vec<LabelMap>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Otlp {
    /// Instrumentation scopes whose input count leaves the cache out.
    pub input_excludes_cache: Vec<String>,
    /// Those whose input count is known to include it, so that their calls are not flagged.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub input_includes_cache: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Counts {
    /// The names of fields whose numbers look like token counts, and are not to be reported as unread.
    pub ignore: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    /// Upkeep prunes the records that are older than this.
    pub text_days: Option<u16>,
}

/// A user's own terms for some models. Rates are in dollars per million tokens.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rate {
    /// A model's name, or the start of one followed by `*`.
    pub model: String,
    pub provider: Option<String>,
    /// The first UTC day on which it holds.
    #[serde(default, deserialize_with = "date")]
    pub from: Option<NaiveDate>,
    /// The first UTC day on which it no longer holds.
    #[serde(default, deserialize_with = "date")]
    pub until: Option<NaiveDate>,
    /// The listed model that these are priced as.
    pub like: Option<String>,
    /// What the list price is multiplied by.
    pub factor: Option<f64>,
    pub input: Option<f64>,
    pub output: Option<f64>,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
    pub cache_write_1h: Option<f64>,
    /// What a batch call's cost is multiplied by.
    pub batch_factor: Option<f64>,
}

impl Rate {
    fn check(&self) -> Result<()> {
        let others = [
            self.output,
            self.cache_read,
            self.cache_write,
            self.cache_write_1h,
        ];
        let mut figures = others
            .iter()
            .chain([&self.input, &self.factor, &self.batch_factor])
            .flatten();
        let problem = if figures.any(|figure| !(0.0..1e9).contains(figure)) {
            "has a figure that is negative or not a number"
        } else if self.input.is_some() && self.factor.is_some() {
            "has both rates and a `factor`; choose one"
        } else if self.input.is_none() && others.iter().any(Option::is_some) {
            "has rates, but no `input`"
        } else if self.input.is_none()
            && self.factor.is_none()
            && (self.like.is_none() || self.batch_factor.is_some())
        {
            "needs `input`, `factor` or `like`"
        } else {
            return Ok(());
        };
        Err(Error::invalid(format!(
            "the price of `{}` {problem}",
            self.model
        )))
    }
}

/// A date as TOML's own type or as a string.
fn date<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<NaiveDate>, D::Error> {
    let text = Option::<toml::Value>::deserialize(deserializer)?.map(|value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), String::from)
    });
    let parse = |text: String| {
        text.parse().map_err(|_| {
            serde::de::Error::custom(format!("`{text}` is not a date like 2026-07-01"))
        })
    };
    text.map(parse).transpose()
}

impl Settings {
    pub fn parse(bytes: &[u8], origin: &str) -> Result<Self> {
        let problem =
            |problem: &dyn std::fmt::Display| Error::invalid(format!("{origin}: {problem}"));
        let mut text = String::new();
        let read = encoding_rs_io::DecodeReaderBytes::new(bytes).read_to_string(&mut text);
        read.map_err(|error| problem(&error))?;
        let settings: Self = toml::from_str(&text).map_err(|error| problem(&error))?;
        settings.check().map_err(|error| problem(&error))?;
        Ok(settings)
    }

    pub fn check(&self) -> Result<()> {
        let of_types = self
            .types
            .iter()
            .flat_map(|custom| custom.pointers().chain(custom.when.keys()));
        if let Some(pointer) = self
            .labels
            .values()
            .chain(of_types)
            .find(|pointer| !pointer.starts_with('/'))
        {
            return Err(Error::invalid(format!(
                "`{pointer}` is not a JSON pointer; write it like /usage/input_tokens"
            )));
        }
        for custom in &self.types {
            if custom.name.is_empty() {
                return Err(Error::invalid("a type has no name"));
            }
            if custom.like.is_some() && custom.pointers().next().is_some() {
                return Err(Error::invalid(format!(
                    "the type `{}` has both `like` and pointers; choose one",
                    custom.name
                )));
            }
        }
        self.prices.iter().try_for_each(Rate::check)
    }

    /// Adds what `other` says and this does not.
    pub fn fill_from(&mut self, other: &Self) {
        fn fill<T: Clone>(ours: &mut Vec<T>, theirs: &[T], same: impl Fn(&T, &T) -> bool) {
            let missing: Vec<T> = theirs
                .iter()
                .filter(|new| !ours.iter().any(|old| same(old, new)))
                .cloned()
                .collect();
            ours.extend(missing);
        }
        fill(&mut self.types, &other.types, |a, b| a.name == b.name);
        fill(&mut self.label_maps, &other.label_maps, |a, b| a.by == b.by);
        fill(&mut self.prices, &other.prices, |a, b| {
            (&a.model, &a.provider, a.from) == (&b.model, &b.provider, b.from)
        });
        fill(
            &mut self.otlp.input_excludes_cache,
            &other.otlp.input_excludes_cache,
            |a, b| a == b,
        );
        fill(
            &mut self.otlp.input_includes_cache,
            &other.otlp.input_includes_cache,
            |a, b| a == b,
        );
        fill(&mut self.counts.ignore, &other.counts.ignore, |a, b| a == b);
        self.retention.text_days = self.retention.text_days.or(other.retention.text_days);
        self.labels = other
            .labels
            .clone()
            .into_iter()
            .chain(std::mem::take(&mut self.labels))
            .collect();
        self.views = other
            .views
            .clone()
            .into_iter()
            .chain(std::mem::take(&mut self.views))
            .collect();
    }

    /// Names each setting that this has and `other` has not, or has otherwise.
    pub fn names_not_in(&self, other: &Self) -> Vec<String> {
        let mut names = Vec::new();
        for (name, pointer) in &self.labels {
            if other.labels.get(name) != Some(pointer) {
                names.push(format!("[labels] {name}"));
            }
        }
        for custom in self
            .types
            .iter()
            .filter(|custom| !other.types.contains(custom))
        {
            names.push(format!("[[types]] {}", custom.name));
        }
        for rate in self
            .prices
            .iter()
            .filter(|rate| !other.prices.contains(rate))
        {
            let factor = rate.factor.map(|factor| format!(" (factor = {factor})"));
            names.push(format!(
                "[[prices]] for {}{}",
                rate.model,
                factor.unwrap_or_default()
            ));
        }
        let lists = [
            ("[counts] ignore", &self.counts.ignore, &other.counts.ignore),
            (
                "[otlp] input_excludes_cache",
                &self.otlp.input_excludes_cache,
                &other.otlp.input_excludes_cache,
            ),
            (
                "[otlp] input_includes_cache",
                &self.otlp.input_includes_cache,
                &other.otlp.input_includes_cache,
            ),
        ];
        for (setting, ours, theirs) in lists {
            let own = ours.iter().filter(|name| !theirs.contains(name));
            names.extend(own.map(|name| format!("{setting} for {name}")));
        }
        if let Some(days) = self.retention.text_days
            && self.retention != other.retention
        {
            names.push(format!("[retention] text_days = {days}"));
        }
        for (name, query) in &self.views {
            if other.views.get(name) != Some(query) {
                names.push(format!("the view {name}"));
            }
        }
        for map in self
            .label_maps
            .iter()
            .filter(|map| !other.label_maps.contains(map))
        {
            names.push(format!("the label map by {}", map.by));
        }
        names
    }

    /// Takes out the views and label maps, which commands look after and so belong in a store's log.
    pub fn take_managed(&mut self) -> Self {
        Self {
            views: std::mem::take(&mut self.views),
            label_maps: std::mem::take(&mut self.label_maps),
            ..Self::default()
        }
    }

    /// The part that readers look at.
    pub fn reader_settings(&self) -> ReaderSettings<'_> {
        ReaderSettings {
            label_pointers: &self.labels,
            label_maps: &self.label_maps,
            input_excludes_cache: &self.otlp.input_excludes_cache,
            input_includes_cache: &self.otlp.input_includes_cache,
            ignored_counts: &self.counts.ignore,
        }
    }

    /// Those that decide which rows and labels a record gives.
    pub fn for_readers(&self) -> Self {
        Self {
            labels: self.labels.clone(),
            types: self.types.clone(),
            otlp: self.otlp.clone(),
            counts: self.counts.clone(),
            ..Self::default()
        }
    }

    /// The text of a settings file, without the parts that are empty.
    pub fn to_toml(&self) -> Result<String> {
        fn drop_empty(table: &mut toml::Table) {
            table.retain(|_, value| match value {
                toml::Value::Table(inner) => {
                    drop_empty(inner);
                    !inner.is_empty()
                }
                toml::Value::Array(items) => {
                    items
                        .iter_mut()
                        .filter_map(toml::Value::as_table_mut)
                        .for_each(drop_empty);
                    !items.is_empty()
                }
                other => other.as_bool() != Some(false),
            });
        }
        let mut table = toml::Table::try_from(self).map_err(Error::internal)?;
        drop_empty(&mut table);
        toml::to_string(&table).map_err(Error::internal)
    }

    /// Changes whenever other text of the same documents would reach the other tables.
    pub fn reading_digest(&self) -> Id {
        Id::of(serde_json::to_vec(&(readers_version(), &self.types)).unwrap_or_default())
    }

    /// Changes whenever the same documents would give other rows.
    pub fn digest(&self) -> Id {
        let deriving = (
            readers_version(),
            &self.labels,
            &self.types,
            &self.prices,
            &self.otlp,
            &self.counts,
            &self.label_maps,
        );
        Id::of(serde_json::to_vec(&deriving).unwrap_or_default())
    }
}
