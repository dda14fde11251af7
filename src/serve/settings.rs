//! The settings of one connection. One that would change results either does so or is refused.

use std::collections::BTreeMap;
use std::time::Duration;

use pgwire::error::PgWireResult;

use super::refusal;

/// The PostgreSQL release whose catalog clients are to expect.
pub(super) const SERVER_VERSION: &str = "16.0";

/// What a client may set a setting to.
enum Allowed {
    /// It makes no difference here.
    Anything,
    /// Only what begins like one of these, in any case.
    Only(&'static [&'static str]),
}
use Allowed::{Anything, Only};

const KNOWN: [(&str, &str, Allowed); 26] = [
    ("application_name", "", Anything),
    ("bytea_output", "hex", Only(&["hex"])),
    (
        "client_encoding",
        "UTF8",
        Only(&["utf", "unicode", "sql_ascii"]),
    ),
    ("client_min_messages", "notice", Anything),
    ("datestyle", "ISO, MDY", Only(&["iso"])),
    ("default_table_access_method", "heap", Anything),
    (
        "default_transaction_isolation",
        "read committed",
        Only(&["read"]),
    ),
    ("default_transaction_read_only", "on", Anything),
    ("extra_float_digits", "1", Anything),
    ("idle_in_transaction_session_timeout", "0", Anything),
    ("integer_datetimes", "on", Only(&["on"])),
    ("intervalstyle", "postgres", Only(&["postgres"])),
    ("jit", "off", Anything),
    ("lc_monetary", "C", Anything),
    ("lock_timeout", "0", Anything),
    ("max_identifier_length", "63", Only(&[])),
    ("max_index_keys", "32", Only(&[])),
    ("search_path", "public", Anything),
    ("server_encoding", "UTF8", Only(&[])),
    ("server_version", SERVER_VERSION, Only(&[])),
    ("server_version_num", "160000", Only(&[])),
    ("standard_conforming_strings", "on", Only(&["on"])),
    ("statement_timeout", "0", Anything),
    ("timezone", "UTC", Anything),
    ("transaction_isolation", "read committed", Only(&["read"])),
    ("transaction_read_only", "on", Anything),
];

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Settings(BTreeMap<&'static str, String>);

fn known(name: &str) -> PgWireResult<&'static (&'static str, &'static str, Allowed)> {
    let name = name
        .to_lowercase()
        .replace("time zone", "timezone")
        .replace("transaction isolation level", "transaction_isolation");
    KNOWN.iter().find(|known| known.0 == name).ok_or_else(|| {
        refusal(
            "42704",
            format!("unrecognized configuration parameter \"{name}\""),
        )
    })
}

fn duration(value: &str) -> Option<Duration> {
    let (number, unit) = value.split_at(
        value
            .find(|c: char| c.is_ascii_alphabetic())
            .unwrap_or(value.len()),
    );
    let millis = [
        ("", 1.0),
        ("ms", 1.0),
        ("s", 1e3),
        ("min", 6e4),
        ("h", 3.6e6),
        ("d", 8.64e7),
    ]
    .into_iter()
    .find(|known| known.0 == unit)?
    .1;
    Duration::try_from_secs_f64(number.trim().parse::<f64>().ok()? * millis / 1e3)
        .ok()
        .filter(|duration| duration.as_secs() < 1 << 31)
}

impl Settings {
    pub(super) fn is_known(name: &str) -> bool {
        known(name).is_ok()
    }

    pub(super) fn get(&self, name: &str) -> PgWireResult<&str> {
        let (name, default, _) = known(name)?;
        Ok(self.0.get(name).map_or(default, String::as_str))
    }

    /// `None` sets it back to its default.
    pub(super) fn set(&mut self, name: &str, value: Option<&str>) -> PgWireResult<()> {
        let (name, default, allowed) = known(name)?;
        let value = value.unwrap_or(default);
        let accepted = match (*name, allowed) {
            ("timezone", _) => zone(value),
            ("statement_timeout", _) => duration(value).map(|_| value.into()),
            (_, Only(starts)) => (value == *default
                || starts
                    .iter()
                    .any(|start| value.to_lowercase().starts_with(start)))
            .then(|| value.into()),
            (_, Anything) => Some(value.into()),
        };
        self.0.insert(
            name,
            accepted.ok_or_else(|| {
                refusal(
                    "22023",
                    format!("this server cannot set \"{name}\" to \"{value}\""),
                )
            })?,
        );
        Ok(())
    }

    pub(super) fn time_zone(&self) -> String {
        self.0
            .get("timezone")
            .cloned()
            .unwrap_or_else(|| "UTC".into())
    }

    /// The shorter of the connection's timeout and the server's, where zero is none.
    pub(super) fn timeout(&self, server: Duration) -> Option<Duration> {
        self.0
            .get("statement_timeout")
            .and_then(|value| duration(value))
            .into_iter()
            .chain([server])
            .filter(|timeout| !timeout.is_zero())
            .min()
    }
}

/// A zone as Arrow names it. As in PostgreSQL, the sign in `GMT+02:00` is POSIX's: west is positive.
fn zone(value: &str) -> Option<String> {
    let named = crate::usage::time_zone(Some(value))
        .ok()
        .map(|zone| zone.name().into());
    named.or_else(|| {
        let west: chrono::FixedOffset = value
            .trim_start_matches("GMT")
            .trim_start_matches("UTC")
            .parse()
            .ok()?;
        Some(chrono::FixedOffset::west_opt(west.local_minus_utc())?.to_string())
    })
}
