//! Dates as people and spreadsheets write them: `1 Jul 2026`, `01.07.2026` or `7/1/26 2:30 PM`.

use chrono::{Month, NaiveDate, NaiveDateTime, NaiveTime};
use runlake_json::time::Time;

/// The ways to read a cell. Both are the same unless its day and month are numbers that could be swapped.
#[derive(Clone, Copy)]
pub(super) struct Date {
    pub(super) day_first: Option<NaiveDateTime>,
    pub(super) month_first: Option<NaiveDateTime>,
    pub(super) has_time: bool,
}

impl Date {
    /// A time with an offset is moved to UTC.
    pub(super) fn new(cell: &str) -> Option<Self> {
        let has_time = cell.contains(':');
        if cell.get(4..5) == Some("-")
            && let Some(time) = Time::parse(cell)
        {
            let time = Some(time.utc().naive_utc());
            return Some(Self {
                day_first: time,
                month_first: time,
                has_time,
            });
        }
        let (date, time) = match cell.split_once(':') {
            Some((start, _)) => {
                let (date, _) = start.rsplit_once(char::is_whitespace)?;
                (date, time_of_day(cell[date.len()..].trim())?)
            }
            None => (cell, NaiveTime::MIN),
        };
        let [day_first, month_first] = days(date)?.map(|day| Some(day?.and_time(time)));
        day_first.or(month_first)?;
        Some(Self {
            day_first,
            month_first,
            has_time,
        })
    }
}

fn time_of_day(text: &str) -> Option<NaiveTime> {
    let layouts = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];
    layouts
        .iter()
        .find_map(|layout| NaiveTime::parse_from_str(text, layout).ok())
}

/// The day with its number before its month's, and after it.
fn days(text: &str) -> Option<[Option<NaiveDate>; 2]> {
    let is_separator = |between: char| "/.-,".contains(between) || between.is_whitespace();
    let mut words = Vec::from_iter(text.split(is_separator).filter(|word| !word.is_empty()));
    if words.first()?.parse::<chrono::Weekday>().is_ok() {
        words.remove(0);
    }
    let [first, second, third] = words[..] else {
        return None;
    };
    let named = |word: &str| {
        let word = if word.eq_ignore_ascii_case("sept") {
            "sep"
        } else {
            word
        };
        word.parse::<Month>()
            .ok()
            .map(|month| month.number_from_month())
    };
    let date = |year: &str, month: &str, day: &str| {
        let year = match year.len() {
            // In `26/07/01`, the last is more likely the day.
            2 => {
                2000 + year
                    .parse::<i32>()
                    .ok()
                    .filter(|year| (20..60).contains(year))?
            }
            4 => year
                .parse()
                .ok()
                .filter(|year| (1900..2200).contains(year))?,
            _ => return None,
        };
        NaiveDate::from_ymd_opt(
            year,
            named(month).or(month.parse().ok())?,
            day.parse().ok()?,
        )
    };
    let has_name = named(first).or(named(second)).is_some();
    Some(if first.len() == 4 && named(first).is_none() {
        [date(first, second, third); 2]
    } else if named(first).is_some() {
        [date(third, first, second); 2]
    } else if has_name {
        [date(third, second, first); 2]
    } else if text.contains('.') {
        // Where dots part a date, the day comes first. `1.2.10` is a version.
        let is_whole = third.len() == 4 || (first.len() == 2 && second.len() == 2);
        [date(third, second, first).filter(|_| is_whole); 2]
    } else if text.contains(['/', '-']) {
        [date(third, second, first), date(third, first, second)]
    } else {
        [None; 2]
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_is_read_in_any_spelling() {
        #[rustfmt::skip]
        let cells = [
            "2026-07-20", "2026/7/20", "20 Jul 2026", "20-Jul-26", "July 20, 2026", "Monday, July 20, 2026", "20.07.2026",
            "20.07.26", "20/07/2026", "7/20/26", "7/20/2026 2:30 PM", "20.07.2026 14:30:00", "2026-07-19T23:30:00-02:00",
        ];
        for cell in cells {
            let date = Date::new(cell).unwrap();
            let day = date.day_first.or(date.month_first).unwrap().date();
            assert_eq!(day.to_string(), "2026-07-20", "{cell}");
        }
        for cell in [
            "1.2.10",
            "1 026 100",
            "2026-07",
            "gpt-4-1",
            "31/31/2026",
            "12:30",
            "",
        ] {
            assert!(Date::new(cell).is_none(), "{cell}");
        }
    }
}
