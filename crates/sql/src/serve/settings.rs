//! The settings of one connection. One that would change results either does so or is refused.

use std::collections::BTreeMap;
use std::time::Duration;

use Allowed::{Anything, Only};
use pgwire::error::PgWireResult;

use super::refusal;
use crate::postgres::session_zone;

/// The PostgreSQL release whose catalog clients are to expect.
pub(super) const SERVER_VERSION: &str = "16.0";

/// What a client may set a setting to.
enum Allowed {
    /// It makes no difference here.
    Anything,
    /// Only what begins like one of these, in any case.
    Only(&'static [&'static str]),
}

const KNOWN: [(&str, &str, Allowed); 31] = [
    ("geqo", "on", Anything),
    ("is_superuser", "off", Only(&[])),
    ("lc_collate", "C", Only(&[])),
    ("row_security", "on", Anything),
    ("work_mem", "4MB", Anything),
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

type Values = BTreeMap<&'static str, String>;

/// What a transaction has set: for the session, and for itself alone.
#[derive(Debug, Clone, Default)]
struct Layers {
    session: Values,
    local: Values,
}

#[derive(Debug, Default)]
pub(super) struct Settings {
    /// What the client connected with, and `RESET` goes back to.
    initial: Values,
    /// As the last transaction left them.
    committed: Values,
    current: Layers,
    savepoints: Vec<(String, Layers)>,
    reported_zone: String,
}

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

/// The name of a setting, and `value` as the setting has it.
fn checked(name: &str, value: &str) -> PgWireResult<(&'static str, String)> {
    let (name, default, allowed) = known(name)?;
    // Some clients quote the value in their start-up message.
    let value = value.trim_matches('\'');
    let accepted = match (*name, allowed) {
        ("timezone", _) => session_zone(value).ok().map(|zone| {
            if zone.eq_ignore_ascii_case(value) {
                zone
            } else {
                value.into()
            }
        }),
        ("statement_timeout", _) => duration(value).map(|_| value.into()),
        (_, Only(starts)) => {
            let is_allowed = value == *default
                || starts
                    .iter()
                    .any(|start| value.to_lowercase().starts_with(start));
            is_allowed.then(|| value.into())
        }
        (_, Anything) => Some(value.into()),
    };
    Ok((
        name,
        accepted.ok_or_else(|| {
            refusal(
                "22023",
                format!("this server cannot set \"{name}\" to \"{value}\""),
            )
        })?,
    ))
}

impl Settings {
    /// Takes the settings among a client's start-up parameters.
    pub(super) fn configure(&mut self, parameters: &BTreeMap<String, String>) -> PgWireResult<()> {
        let options = parameters
            .get("options")
            .into_iter()
            .flat_map(|options| options.split_whitespace());
        let options = options.filter_map(|option| {
            option
                .trim_start_matches("-c")
                .trim_start_matches("--")
                .split_once('=')
        });
        let direct = parameters
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()));
        for (name, value) in direct
            .filter(|(name, _)| known(name).is_ok())
            .chain(options)
        {
            self.initial.extend([checked(name, value)?]);
        }
        Ok(())
    }

    /// The column of `SHOW name`.
    pub(super) fn shown_name(name: &str) -> String {
        known(name)
            .map_or(name, |known| known.0)
            .replace("timezone", "TimeZone")
    }

    pub(super) fn get(&self, name: &str) -> PgWireResult<&str> {
        let (name, default, _) = known(name)?;
        let layers = [&self.current.local, &self.current.session, &self.initial];
        Ok(layers
            .iter()
            .find_map(|values| values.get(name))
            .map_or(default, String::as_str))
    }

    /// `None` sets it back to its default.
    pub(super) fn set(
        &mut self,
        name: &str,
        value: Option<&str>,
        is_local: bool,
    ) -> PgWireResult<()> {
        let (name, default, _) = known(name)?;
        let (name, value) = checked(
            name,
            value
                .or(self.initial.get(name).map(String::as_str))
                .unwrap_or(default),
        )?;
        self.current.local.remove(name);
        let Layers { session, local } = &mut self.current;
        if is_local { local } else { session }.insert(name, value);
        Ok(())
    }

    pub(super) fn reset(&mut self) {
        self.current = Layers::default();
    }

    pub(super) fn save(&mut self, name: &str) {
        self.savepoints.push((name.into(), self.current.clone()));
    }

    pub(super) fn roll_back_to(&mut self, name: &str) -> PgWireResult<()> {
        let place = self
            .savepoints
            .iter()
            .rposition(|savepoint| savepoint.0 == name);
        let place = place
            .ok_or_else(|| refusal("3B001", format!("savepoint \"{name}\" does not exist")))?;
        self.savepoints.truncate(place + 1);
        self.current = self.savepoints[place].1.clone();
        Ok(())
    }

    /// Ends a transaction.
    pub(super) fn end(&mut self, commits: bool) {
        if commits {
            self.committed.clone_from(&self.current.session);
        }
        self.current = Layers {
            session: self.committed.clone(),
            local: Values::new(),
        };
        self.savepoints.clear();
    }

    /// The time zone, if it has changed since the last call.
    pub(super) fn unreported_zone(&mut self) -> Option<String> {
        let zone = self.get("timezone").ok()?.to_string();
        (std::mem::replace(&mut self.reported_zone, zone.clone()) != zone).then_some(zone)
    }

    /// As Arrow names it.
    pub(super) fn time_zone(&self) -> String {
        self.get("timezone")
            .ok()
            .and_then(|zone| session_zone(zone).ok())
            .unwrap_or("UTC".into())
    }

    /// The shorter of the connection's timeout and the server's, where zero is none.
    pub(super) fn timeout(&self, server: Duration) -> Option<Duration> {
        self.get("statement_timeout")
            .ok()
            .and_then(duration)
            .into_iter()
            .chain([server])
            .filter(|timeout| !timeout.is_zero())
            .min()
    }
}
