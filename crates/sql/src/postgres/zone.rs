//! Time zones, as PostgreSQL names them.

use arrow::array::timezone::Tz;
use chrono::{DateTime, FixedOffset, MappedLocalTime, NaiveDateTime, Offset, TimeDelta, TimeZone};
use runlake_store::Result;

use super::digits::split_while;
use super::{fault, out_of_range};

/// Abbreviations stand for an offset in hours all year round, even where a zone has the same name.
#[rustfmt::skip]
const ABBREVIATIONS: [(&str, i32); 18] = [
    ("Z", 0), ("PST", -8), ("PDT", -7), ("MST", -7), ("MDT", -6), ("CST", -6), ("CDT", -5), ("EST", -5), ("EDT", -4),
    ("WET", 0), ("BST", 1), ("CET", 1), ("CEST", 2), ("EET", 2), ("EEST", 3), ("JST", 9), ("AEST", 10), ("AEDT", 11),
];

/// The seconds of `+9`, `-07:00` or `+0530`.
pub(super) fn offset_seconds(text: &str) -> Option<i32> {
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (hours, minutes) = match digits.split_once(':') {
        Some(parts) => parts,
        None if digits.len() == 4 => digits.split_at_checked(2)?,
        None => (digits, "0"),
    };
    let seconds =
        i32::from(hours.parse::<u8>().ok()?) * 3_600 + i32::from(minutes.parse::<u8>().ok()?) * 60;
    Some(if text.starts_with('-') {
        -seconds
    } else {
        seconds
    })
}

pub(super) fn fixed(seconds_east: i32) -> Option<Tz> {
    FixedOffset::east_opt(seconds_east)?
        .to_string()
        .parse()
        .ok()
}

/// A zone of the database, or one in POSIX's style. There, as in `UTC+9` and `+09:00`, west is positive.
fn by_name(name: &str) -> Result<Tz> {
    if let Ok(zone) = name.parse::<chrono_tz::Tz>() {
        return Ok(zone.name().parse()?);
    }
    let (_, offset) = split_while(name, |c| c.is_ascii_alphabetic());
    if let Some(zone) = offset_seconds(offset).and_then(|west| fixed(-west)) {
        return Ok(zone);
    }
    let zone =
        runlake_core::time_zone::time_zone(Some(name)).map_err(|error| fault("22023", error))?;
    Ok(zone.name().parse()?)
}

/// The zone of `AT TIME ZONE`, or at the end of a time.
pub(super) fn named(name: &str) -> Result<Tz> {
    let abbreviation = ABBREVIATIONS
        .iter()
        .find(|(known, _)| known.eq_ignore_ascii_case(name));
    abbreviation
        .and_then(|(_, hours)| fixed(hours * 3_600))
        .map_or_else(|| by_name(name), Ok)
}

/// The zone of `SET TIME ZONE`, as Arrow names it. A bare number is hours to the east.
pub(crate) fn session_zone(value: &str) -> Result<String> {
    let by_hours = value
        .parse::<f64>()
        .ok()
        .and_then(|hours| fixed((hours * 60.0) as i16 as i32 * 60));
    Ok(by_hours.map_or_else(|| by_name(value), Ok)?.to_string())
}

/// The moment at which the clocks of `zone` show `local`. Where they change, standard time is meant.
pub(super) fn at_local(local: NaiveDateTime, zone: Tz) -> Result<DateTime<Tz>> {
    match zone.from_local_datetime(&local) {
        MappedLocalTime::Single(moment) | MappedLocalTime::Ambiguous(_, moment) => Ok(moment),
        MappedLocalTime::None => {
            let day_before = local.checked_sub_signed(TimeDelta::days(1));
            let utc = day_before.and_then(|before| {
                local.checked_sub_offset(zone.offset_from_utc_datetime(&before).fix())
            });
            utc.map(|utc| zone.from_utc_datetime(&utc))
                .ok_or_else(|| out_of_range("timestamp"))
        }
    }
}
