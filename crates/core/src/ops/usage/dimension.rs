//! What calls can be grouped by.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::hash::Hash;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::TimestampMicrosecondType;
use chrono::{DateTime, Datelike, Days, FixedOffset, Offset, SecondsFormat, TimeZone};
use chrono_tz::Tz;
use foldhash::HashMap;
use runlake_formats::text::Text;
use runlake_json::json::Parsed;
use runlake_json::time::Time;

/// A group's value in one dimension. Periods sort by time, and the unknown last.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cell {
    /// The order, which for an hour is its start in seconds, and the text.
    Known(i64, Text),
    Unknown,
}

impl Cell {
    pub fn new(text: Option<&str>) -> Self {
        text.map_or(Self::Unknown, |text| Self::Known(0, text.into()))
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Known(_, text) => Some(text),
            Self::Unknown => None,
        }
    }
}

/// The root of each run that has a parent.
pub(super) type Roots = HashMap<Text, Text>;

pub enum Dimension {
    Hour,
    Day,
    /// Named by its Monday.
    Week,
    Month,
    Column(&'static str),
    /// The run at the top of a call's run and its parents.
    RootRun,
    /// The label `session`, which groups traces, or else the root run.
    Session,
    Label(String),
}

impl Dimension {
    pub(super) const NAMES: [&str; 15] = [
        "hour",
        "day",
        "week",
        "month",
        "run",
        "root_run",
        "session",
        "model",
        "provider",
        "key",
        "run_id",
        "format",
        "service_tier",
        "flags",
        "labels",
    ];

    pub fn named(name: &str) -> Self {
        match Self::NAMES.into_iter().find(|known| *known == name) {
            Some("hour") => Self::Hour,
            Some("day") => Self::Day,
            Some("week") => Self::Week,
            Some("month") => Self::Month,
            Some("run") => Self::Column("run_id"),
            Some("root_run") => Self::RootRun,
            Some("session") => Self::Session,
            Some(column) => Self::Column(column),
            None => Self::Label(name.trim_start_matches("label:").into()),
        }
    }

    pub(super) fn columns(&self) -> impl Iterator<Item = &'static str> {
        let further = matches!(self, Self::Session).then_some("labels");
        [self.column()].into_iter().chain(further)
    }

    fn column(&self) -> &'static str {
        match self {
            Self::Column(column) => column,
            Self::RootRun | Self::Session => "run_id",
            Self::Label(_) => "labels",
            _ => "created_at",
        }
    }

    /// For each row, the index of its value in the second list. Adds the label names it meets to `labels`.
    pub(super) fn codes(
        &self,
        batch: &RecordBatch,
        zone: Tz,
        shown: &dyn Fn(&str) -> Cow<str>,
        roots: &Roots,
        labels: &mut BTreeSet<String>,
    ) -> Option<(Vec<u32>, Vec<Cell>)> {
        let column = batch.column_by_name(self.column())?;
        Some(match self {
            Self::Column(_) => coded(column.as_string_opt::<i32>()?.iter(), |text| {
                Cell::new(text.map(shown).as_deref())
            }),
            Self::RootRun => coded(column.as_string_opt::<i32>()?.iter(), |run| {
                Cell::new(run.map(|run| roots.get(run).map_or(run, |root| root)))
            }),
            Self::Session => {
                let (of_label, named) =
                    Self::Label("session".into()).codes(batch, zone, shown, roots, labels)?;
                let (of_run, runs) = Self::RootRun.codes(batch, zone, shown, roots, labels)?;
                coded(
                    of_label.into_iter().zip(of_run),
                    |(label, run)| match &named[label as usize] {
                        Cell::Unknown => runs[run as usize].clone(),
                        session => session.clone(),
                    },
                )
            }
            Self::Label(name) => coded(column.as_string_opt::<i32>()?.iter(), |text| {
                let text = shown(text.unwrap_or_default());
                let parsed = Parsed::new(&text);
                labels.extend(
                    parsed
                        .root()
                        .entries()
                        .filter_map(|(name, _)| Some(name.str()?.into_owned())),
                );
                Cell::new(parsed.root().get(name).text().as_deref())
            }),
            _ => {
                let starts = column
                    .as_primitive_opt::<TimestampMicrosecondType>()?
                    .iter()
                    .map(|micros| Some(self.local_start(micros?, zone)));
                coded(starts, |start| {
                    start
                        .and_then(|(local, offset)| self.period(local, offset))
                        .unwrap_or(Cell::Unknown)
                })
            }
        })
    }

    /// The period that has `time`.
    pub fn period_of(&self, time: Time, zone: Tz) -> Cell {
        let (local, offset) = self.local_start(time.0, zone);
        self.period(local, offset).unwrap_or(Cell::Unknown)
    }

    /// The local start of the hour or day. When clocks go back, only the offset tells two hours apart.
    #[inline]
    fn local_start(&self, micros: i64, zone: Tz) -> (i64, i32) {
        let offset = if zone == Tz::UTC {
            0
        } else {
            zone.offset_from_utc_datetime(&Time(micros).utc().naive_utc())
                .fix()
                .local_minus_utc()
        };
        let local = micros.div_euclid(1_000_000) + i64::from(offset);
        if matches!(self, Self::Hour) {
            (local - local.rem_euclid(3_600), offset)
        } else {
            (local - local.rem_euclid(86_400), 0)
        }
    }

    fn period(&self, local: i64, offset: i32) -> Option<Cell> {
        let start = DateTime::from_timestamp(local - i64::from(offset), 0)?
            .with_timezone(&FixedOffset::east_opt(offset)?);
        let day = start.date_naive();
        let (order, text) = match self {
            Self::Hour => (
                start.timestamp(),
                start.to_rfc3339_opts(SecondsFormat::Secs, true),
            ),
            Self::Week => (
                0,
                day.checked_sub_days(Days::new(day.weekday().num_days_from_monday().into()))?
                    .to_string(),
            ),
            Self::Month => (0, format!("{:04}-{:02}", day.year(), day.month())),
            _ => (0, day.to_string()),
        };
        Some(Cell::Known(order, text.into()))
    }
}

/// Numbers the distinct `keys`, and makes a value for each.
pub(super) fn coded<K: Copy + Eq + Hash, V>(
    keys: impl Iterator<Item = K>,
    mut value: impl FnMut(K) -> V,
) -> (Vec<u32>, Vec<V>) {
    let mut known = HashMap::default();
    let mut values = Vec::new();
    let mut last = None;
    let codes = keys.map(|key| match last {
        Some((before, code)) if before == key => code,
        _ => {
            let code = *known.entry(key).or_insert_with(|| {
                values.push(value(key));
                values.len() as u32 - 1
            });
            last.insert((key, code)).1
        }
    });
    (codes.collect(), values)
}
