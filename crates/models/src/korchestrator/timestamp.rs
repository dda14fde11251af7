//! Times as Python's `datetime` has them: to the microsecond, with an offset or without.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use chrono::{
    DateTime, Datelike, FixedOffset, NaiveDateTime, Offset, SubsecRound, TimeZone, Timelike, Utc,
};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A time that is written back as it was read: in its own offset, or with none.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Timestamp {
    local: NaiveDateTime,
    offset: Option<FixedOffset>,
}

impl Timestamp {
    /// The instant, taking a time without an offset to be in UTC.
    pub fn to_utc(self) -> DateTime<Utc> {
        self.offset
            .and_then(|offset| self.local.checked_sub_offset(offset))
            .unwrap_or(self.local)
            .and_utc()
    }
}

impl<Z: TimeZone> From<DateTime<Z>> for Timestamp {
    fn from(time: DateTime<Z>) -> Self {
        Self {
            offset: Some(time.offset().fix()),
            ..time.naive_local().into()
        }
    }
}

impl From<NaiveDateTime> for Timestamp {
    fn from(local: NaiveDateTime) -> Self {
        Self {
            local: local.trunc_subsecs(6),
            offset: None,
        }
    }
}

impl FromStr for Timestamp {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        static SHAPE: LazyLock<Option<regex::Regex>> = LazyLock::new(|| {
            regex::Regex::new(r"^([0-9]{4}-[0-9]{2}-[0-9]{2})(?:[Tt ]([0-9]{2}:[0-9]{2})(:[0-5][0-9](?:\.[0-9]+)?)?([Zz]|[+-][0-9]{2}:?[0-9]{2})?)?$").ok()
        });
        let parsed = || {
            let parts = SHAPE.as_ref()?.captures(text)?;
            let part =
                |index: usize, default| parts.get(index).map_or(default, |part| part.as_str());
            let local: NaiveDateTime =
                format!("{}T{}{}", part(1, ""), part(2, "00:00"), part(3, ":00"))
                    .parse()
                    .ok()?;
            let offset = parts
                .get(4)
                .map(|offset| {
                    offset
                        .as_str()
                        .to_uppercase()
                        .replace('Z', "+00:00")
                        .parse()
                })
                .transpose()
                .ok()?;
            Some(Self {
                offset,
                ..local.into()
            })
            .filter(|_| local.year() > 0)
        };
        parsed().ok_or_else(|| format!("{text:?} is not a time like 2026-07-20T08:00:00Z"))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}",
            self.local.format(if self.local.nanosecond() == 0 {
                "%Y-%m-%dT%H:%M:%S"
            } else {
                "%Y-%m-%dT%H:%M:%S%.6f"
            })
        )?;
        match self.offset {
            Some(offset) if offset.local_minus_utc() == 0 => f.write_str("Z"),
            Some(offset) => write!(f, "{offset}"),
            None => Ok(()),
        }
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // What Python could not read back, such as the year 10000, is not written.
        let text = self.to_string();
        text.parse::<Self>().map_err(serde::ser::Error::custom)?;
        serializer.serialize_str(&text)
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?
            .parse()
            .map_err(serde::de::Error::custom)
    }
}
