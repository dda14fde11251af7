//! Reading the values of flags.

use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use chrono::{DateTime, Utc};
use runlake_core::time::parse_argument;

pub(super) fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .filter(|(name, _)| !name.is_empty())
        .map(|(name, value)| (name.into(), value.into()))
        .ok_or("write it as NAME=VALUE")
}

/// A query may open with a `--` comment; a lone word that does is a mistyped flag.
pub(super) fn query(text: &str) -> Result<String, &'static str> {
    if text.starts_with('-') && !text.contains('\n') {
        Err("there is no such option")
    } else {
        Ok(text.into())
    }
}

pub(super) fn time(text: &str) -> crate::Result<DateTime<Utc>> {
    parse_argument(text, &Utc, Utc::now())
}

/// A number with its unit, such as `30d`.
fn with_unit(text: &str) -> Option<Duration> {
    let units = [
        ("s", 1),
        ("min", 60),
        ("h", 3_600),
        ("d", 86_400),
        ("w", 604_800),
    ];
    units.iter().find_map(|(unit, seconds)| {
        let number = text.strip_suffix(unit)?.parse::<u16>().ok()?;
        Some(Duration::from_secs(u64::from(number) * seconds))
    })
}

/// The time that lies an age back from now, or a date.
pub(super) fn age(text: &str) -> Result<DateTime<Utc>, &'static str> {
    // A bare number would be taken for a year.
    let date = || time(text).ok().filter(|_| text.parse::<f64>().is_err());
    with_unit(text)
        .map(|age| Utc::now() - age)
        .or_else(date)
        .ok_or("write an age such as 30d, 12h or 4w, or a date such as 2026-07-01")
}

/// A bare number is seconds.
pub(super) fn duration(text: &str) -> Result<Duration, &'static str> {
    let seconds = || Duration::try_from_secs_f64(text.trim_end_matches('s').parse().ok()?).ok();
    with_unit(text)
        .or_else(seconds)
        .ok_or("write a time such as 30s, 10min, 12h or 7d")
}

pub(super) fn interval(text: &str) -> Result<Duration, &'static str> {
    match duration(text)? {
        Duration::ZERO => Err("it must be more than zero"),
        interval => Ok(interval),
    }
}

/// A time that is read once its zone is known.
pub(super) fn bound(text: &str) -> crate::Result<String> {
    time(text).map(|_| text.into())
}

pub(super) fn zone(text: &str) -> crate::Result<String> {
    Ok(runlake_core::time_zone::time_zone(Some(text))?
        .name()
        .into())
}

pub(super) fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.parse().ok().map(|port| ([127, 0, 0, 1], port).into());
    port.or_else(|| text.to_socket_addrs().ok()?.min_by_key(SocketAddr::is_ipv6))
        .ok_or("write it as HOST:PORT")
}

pub(super) fn bytes(text: &str) -> Result<usize, &'static str> {
    let text = text.to_lowercase();
    let (number, unit) = text.split_at(
        text.find(|c: char| c.is_ascii_alphabetic())
            .unwrap_or(text.len()),
    );
    let power = ["", "k", "m", "g", "t"]
        .iter()
        .position(|known| *known == unit.trim_end_matches(['i', 'b']));
    let size = number
        .trim()
        .parse::<f64>()
        .ok()
        .zip(power)
        .map(|(number, power)| number * 1024_f64.powi(power as i32));
    size.filter(|size| *size >= 1e6)
        .map(|size| size as usize)
        .ok_or("write a size of at least 1MB, such as 512MB or 4GB")
}

pub(super) fn mode(text: &str) -> Result<u32, &'static str> {
    u32::from_str_radix(text, 8).map_err(|_| "write it in octal, such as 640 or 644")
}

pub(super) fn budget(text: &str) -> Result<f64, &'static str> {
    let dollars = text.trim_start_matches('$').parse().ok();
    dollars
        .filter(|dollars| (0.0..1e15).contains(dollars))
        .ok_or("write a number of dollars, such as 500 or 12.50")
}
