//! The templates of `to_char`, `to_date` and `to_timestamp` for times. One with `%` before a letter is `strftime`'s.

use std::fmt::Write;

use arrow::array::timezone::Tz;
use chrono::format::{Parsed, StrftimeItems};
use chrono::{Datelike, NaiveDate, NaiveDateTime, NaiveTime, Offset, TimeZone, Timelike};
use runlake_store::Result;

use super::digits::split_while;
use super::{Datum, fault, text, unsupported, zone};

/// Every field, the longer before those that they begin with.
const FIELDS: [&str; 52] = [
    "FM", "FX", "TM", "HH24", "HH12", "HH", "MI", "SSSSS", "SSSS", "SS", "MS", "US", "FF1", "FF2",
    "FF3", "FF4", "FF5", "FF6", "AM", "PM", "A.M.", "P.M.", "Y,YYY", "YYYY", "YYY", "YY", "Y",
    "IYYY", "IYY", "IY", "IW", "IDDD", "ID", "I", "BC", "AD", "MONTH", "MON", "MM", "DAY", "DY",
    "DDD", "DD", "D", "WW", "W", "CC", "J", "Q", "RM", "TZH", "TZM",
];
const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const DAYS: [&str; 7] = [
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
    "Sunday",
];

enum Token<'a> {
    /// Its name in capitals, and as it was written.
    Field(&'static str, &'a str),
    Literal(&'a str),
}

fn is_strftime(template: &str) -> bool {
    template
        .as_bytes()
        .windows(2)
        .any(|pair| pair[0] == b'%' && pair[1].is_ascii_alphabetic())
}

fn tokens(mut rest: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    while let Some(first) = rest.chars().next() {
        let begins = |field: &&&str| {
            let Some(written) = rest
                .get(..field.len())
                .filter(|written| written.eq_ignore_ascii_case(field))
            else {
                return false;
            };
            // Only the names of months and days may have one capital.
            written == **field
                || !written.contains(|c: char| c.is_ascii_uppercase())
                || ["Month", "Mon", "Day", "Dy"].contains(&written)
        };
        let length = if let Some(field) = FIELDS.iter().chain(&["TZ", "OF"]).find(begins) {
            tokens.push(Token::Field(field, &rest[..field.len()]));
            field.len()
        } else if let Some(quoted) = rest.strip_prefix('"') {
            let (literal, _) = split_while(quoted, |c| c != '"');
            tokens.push(Token::Literal(literal));
            (literal.len() + 2).min(rest.len())
        } else if let Some(suffix) = rest.get(..2).filter(|suffix| {
            ["th", "TH"].contains(suffix) && matches!(tokens.last(), Some(Token::Field(..)))
        }) {
            tokens.push(Token::Field("TH", suffix));
            2
        } else {
            tokens.push(Token::Literal(&rest[..first.len_utf8()]));
            first.len_utf8()
        };
        rest = &rest[length..];
    }
    tokens
}

/// `word` in the case that its field is `written` in.
fn cased(word: &str, written: &str) -> String {
    if !written.contains(|c: char| c.is_ascii_lowercase()) {
        word.to_uppercase()
    } else if written.starts_with(|c: char| c.is_ascii_lowercase()) {
        word.to_lowercase()
    } else {
        word.into()
    }
}

/// The value and width of a field that is a number.
fn number(field: &str, value: &Datum) -> Option<(i64, usize)> {
    let (micros, days) = match value {
        Datum::Interval(length) => (length.micros, length.days.into()),
        Datum::Time(micros) => (*micros, 0),
        moment => {
            let local = moment.to_local()?;
            (
                i64::from(local.num_seconds_from_midnight()) * 1_000_000
                    + i64::from(local.nanosecond() / 1_000),
                local.day().into(),
            )
        }
    };
    let seconds = micros / 1_000_000;
    let date = || value.to_local().map(|local| local.date());
    let last_digits =
        |number: i32, width: usize| (i64::from(number) % 10_i64.pow(width as u32), width);
    let places = |width: usize| (micros % 1_000_000 / 10_i64.pow(6 - width as u32), width);
    Some(match field {
        "HH24" => (seconds / 3_600, 2),
        "HH" | "HH12" => ((seconds / 3_600 + 11) % 12 + 1, 2),
        "MI" => (seconds / 60 % 60, 2),
        "SS" => (seconds % 60, 2),
        "SSSS" | "SSSSS" => (seconds, 1),
        "MS" => places(3),
        "US" => places(6),
        _ if field.starts_with("FF") => places(field[2..].parse().ok()?),
        "DD" => (days, 2),
        "YYYY" => (date()?.year().into(), 4),
        "YYY" | "YY" | "Y" => last_digits(date()?.year(), field.len()),
        "IYYY" | "IYY" | "IY" | "I" => last_digits(date()?.iso_week().year(), field.len()),
        "CC" => (((date()?.year() + 99) / 100).into(), 2),
        "Q" => (date()?.quarter().into(), 1),
        "MM" => (date()?.month().into(), 2),
        "WW" => ((date()?.ordinal0() / 7 + 1).into(), 2),
        "W" => ((date()?.day0() / 7 + 1).into(), 1),
        "IW" => (date()?.iso_week().week().into(), 2),
        "DDD" => (date()?.ordinal().into(), 3),
        "D" => (date()?.weekday().number_from_sunday().into(), 1),
        "ID" => (date()?.weekday().number_from_monday().into(), 1),
        "J" => (i64::from(date()?.to_epoch_days()) + 2_440_588, 1),
        _ => return None,
    })
}

/// The text and width of a field that is a word.
fn word(field: &str, value: &Datum) -> Option<(String, usize)> {
    let local = value.to_local()?;
    let month = MONTHS[local.month0() as usize];
    let day = DAYS[local.weekday().num_days_from_monday() as usize];
    let east = if let Datum::Instant(time) = value {
        time.offset().fix().local_minus_utc()
    } else {
        0
    };
    let word = match field {
        "MONTH" => return Some((month.into(), 9)),
        "DAY" => return Some((day.into(), 9)),
        "MON" => month[..3].into(),
        "DY" => day[..3].into(),
        "AM" | "PM" => if local.hour() < 12 { "AM" } else { "PM" }.into(),
        "A.M." | "P.M." => if local.hour() < 12 { "A.M." } else { "P.M." }.into(),
        "OF" => text::offset(east),
        "TZH" => text::offset(east)[..3].into(),
        "TZM" => format!("{:02}", east.abs() / 60 % 60),
        "TZ" => match value {
            Datum::Instant(time) => {
                let named: chrono_tz::Tz = time.timezone().to_string().parse().ok()?;
                named
                    .offset_from_utc_datetime(&time.naive_utc())
                    .to_string()
            }
            _ => String::new(),
        },
        _ => return None,
    };
    Some((word, 0))
}

pub(super) fn format(value: &Datum, template: &str) -> Result<String> {
    let mut out = String::new();
    if is_strftime(template) {
        let written = match (value, value.to_local()) {
            (Datum::Instant(time), _) => write!(out, "{}", time.format(template)),
            (_, Some(local)) => write!(out, "{}", local.format(template)),
            _ => Err(std::fmt::Error),
        };
        return written.map(|()| out).map_err(|_| {
            fault(
                "22007",
                format!("the template \"{template}\" does not suit this value"),
            )
        });
    }
    let mut is_filled = true;
    let mut last_number = 0;
    for token in tokens(template) {
        match token {
            Token::Literal(text) => out += text,
            Token::Field("FX", _) => {}
            Token::Field("FM" | "TM", _) => is_filled = false,
            Token::Field("TH", written) => {
                let suffix = if (11..=13).contains(&(last_number % 100)) {
                    0
                } else {
                    last_number % 10
                };
                out += &cased(
                    ["th", "st", "nd", "rd"]
                        .get(suffix as usize)
                        .unwrap_or(&"th"),
                    written,
                );
            }
            Token::Field(field, written) => {
                let is_filled =
                    std::mem::replace(&mut is_filled, true) || ["MS", "US"].contains(&field);
                let filled = |width| if is_filled { width } else { 0 };
                if let Some((number, width)) = number(field, value) {
                    last_number = number;
                    _ = write!(
                        out,
                        "{number:0width$}",
                        width = filled(width + usize::from(number < 0))
                    );
                } else {
                    let (word, width) = word(field, value).ok_or_else(|| {
                        unsupported(format_args!("the field {field} in this template"))
                    })?;
                    _ = write!(
                        out,
                        "{:width$}",
                        cased(&word, written),
                        width = filled(width)
                    );
                }
            }
        }
    }
    Ok(out)
}

/// What a text has given so far.
#[derive(Default)]
struct Read {
    year: Option<i32>,
    month: Option<u32>,
    day: Option<u32>,
    clock: [u32; 3],
    micros: u32,
    is_afternoon: Option<bool>,
    east: Option<i32>,
}

/// The time in `text`, and its zone if it has one. `None` if it does not fit `template`.
pub(super) fn parse(text: &str, template: &str) -> Result<Option<(NaiveDateTime, Option<Tz>)>> {
    if is_strftime(template) {
        let mut parsed = Parsed::new();
        let date = chrono::format::parse(&mut parsed, text, StrftimeItems::new(template))
            .and_then(|()| parsed.to_naive_date());
        let time = parsed.to_naive_time().unwrap_or_default();
        return Ok(date
            .ok()
            .map(|date| (date.and_time(time), parsed.offset().and_then(zone::fixed))));
    }
    let mut read = Read::default();
    let mut rest = text;
    for token in tokens(template) {
        let taken = match token {
            Token::Field("FM" | "FX", _) => Some(rest),
            _ if rest.is_empty() => break,
            Token::Field(field, _) => read.take(field, rest.trim_start())?,
            Token::Literal(literal) if literal.contains(char::is_alphanumeric) => {
                rest.get(literal.len()..)
            }
            Token::Literal(_) => Some(
                rest.strip_prefix(|c: char| !c.is_alphanumeric())
                    .unwrap_or(rest),
            ),
        };
        let Some(after) = taken else { return Ok(None) };
        rest = after;
    }
    let [mut hour, minute, second] = read.clock;
    if let Some(is_afternoon) = read.is_afternoon {
        hour = hour % 12 + if is_afternoon { 12 } else { 0 };
    }
    let date = NaiveDate::from_ymd_opt(
        read.year.unwrap_or(1),
        read.month.unwrap_or(1),
        read.day.unwrap_or(1),
    );
    let time = NaiveTime::from_hms_micro_opt(hour, minute, second, read.micros);
    Ok(date
        .zip(time)
        .map(|(date, time)| (date.and_time(time), read.east.and_then(zone::fixed))))
}

impl Read {
    /// Reads `field` from the start of `text`, and returns the rest.
    fn take<'t>(&mut self, field: &str, text: &'t str) -> Result<Option<&'t str>> {
        let (letters, after_letters) = split_while(text, |c| c.is_ascii_alphabetic());
        match field {
            "MONTH" | "MON" => {
                let is_it = |month: &&str| {
                    letters
                        .get(..3)
                        .is_some_and(|start| start.eq_ignore_ascii_case(&month[..3]))
                };
                self.month = MONTHS.iter().position(is_it).map(|place| place as u32 + 1);
                return Ok(self.month.map(|_| after_letters));
            }
            "DAY" | "DY" | "TH" => return Ok(Some(after_letters)),
            "AM" | "PM" => {
                self.is_afternoon = Some(letters.eq_ignore_ascii_case("pm"));
                return Ok(Some(after_letters));
            }
            "TZH" => {
                self.east = text
                    .get(..3)
                    .filter(|hours| hours.starts_with(['+', '-']))
                    .and_then(zone::offset_seconds);
                return Ok(self.east.map(|_| &text[3..]));
            }
            _ => {}
        }
        let width = match field {
            "YYYY" => 4,
            "MS" => 3,
            "US" => 6,
            _ => 2,
        };
        let (digits, rest) =
            text.split_at(split_while(text, |c| c.is_ascii_digit()).0.len().min(width));
        let Ok(number) = digits.parse::<u32>() else {
            return Ok(None);
        };
        match field {
            "YYYY" => self.year = Some(number as i32),
            "YY" => self.year = Some(number as i32 + if number < 70 { 2000 } else { 1900 }),
            "MM" => self.month = Some(number),
            "DD" => self.day = Some(number),
            "HH24" => self.clock[0] = number,
            "HH" | "HH12" => self.clock[0] = number % 12,
            "MI" => self.clock[1] = number,
            "SS" => self.clock[2] = number,
            "MS" | "US" => self.micros += number * 10_u32.pow(6 - digits.len() as u32),
            "TZM" => {
                self.east = self
                    .east
                    .map(|east| east + if east < 0 { -60 } else { 60 } * number as i32)
            }
            _ => {
                return Err(unsupported(format_args!(
                    "reading the field {field} of a template"
                )));
            }
        }
        Ok(Some(rest))
    }
}
