//! Times as a person types them.

use chrono::{DateTime, SecondsFormat};
use runlake_core::time::parse_argument;

fn read(text: &str, zone: &str) -> Option<String> {
    // It is already March in Berlin.
    let now = DateTime::parse_from_rfc3339("2026-02-28T23:30:00Z")
        .unwrap()
        .to_utc();
    let zone: arrow::array::timezone::Tz = zone.parse().unwrap();
    parse_argument(text, &zone, now)
        .ok()
        .map(|time| time.to_rfc3339_opts(SecondsFormat::Secs, true))
}

#[test]
fn a_time_without_an_offset_is_in_the_zone() {
    let times = [
        ("2026", "2025-12-31T23:00:00Z"),
        ("2026-11", "2026-10-31T23:00:00Z"),
        ("2026-07-20", "2026-07-19T22:00:00Z"),
        ("2026-07-20 08:00:00", "2026-07-20T06:00:00Z"),
        ("2026-07-20T08:00:00Z", "2026-07-20T08:00:00Z"),
        ("2026-07-20T08:00:00-05:00", "2026-07-20T13:00:00Z"),
        ("1784534400", "2026-07-20T08:00:00Z"),
        ("today", "2026-02-28T23:00:00Z"),
        ("this-month", "2026-02-28T23:00:00Z"),
        ("last-month", "2026-01-31T23:00:00Z"),
        ("this-week", "2026-02-22T23:00:00Z"),
        ("last-week", "2026-02-15T23:00:00Z"),
        ("Friday", "2026-02-26T23:00:00Z"),
        ("sun", "2026-02-28T23:00:00Z"),
        ("30d", "2026-01-29T23:30:00Z"),
    ];
    for (text, expected) in times {
        assert_eq!(
            read(text, "Europe/Berlin").as_deref(),
            Some(expected),
            "{text}"
        );
    }
}

#[test]
fn a_day_whose_midnight_is_skipped_starts_at_its_first_hour() {
    assert_eq!(
        read("2026-09-06", "America/Santiago").unwrap(),
        "2026-09-06T04:00:00Z"
    );
}

#[test]
fn what_is_no_time_is_refused() {
    for text in [
        "",
        "30",
        "202607",
        "d",
        "-5d",
        "2026-13",
        "next-month",
        "２０２６",
    ] {
        assert_eq!(read(text, "UTC"), None, "{text}");
    }
}
