//! A value as a number, a count or a time.

use super::cursor::Json;
use crate::time::Time;

/// Counts above this are taken for garbage, which also keeps every sum inside 64 bits.
const MAX_COUNT: i64 = 1_000_000_000_000;

impl Json<'_> {
    /// A number, quoted or not.
    #[inline]
    pub fn number(self) -> Option<f64> {
        if !self.is_some() {
            return None;
        }
        parse_number(self.raw())
    }

    /// A count written as `67`, `67.0` or `"67"`.
    #[inline]
    pub fn count(self) -> Option<i64> {
        if !self.is_some() {
            return None;
        }
        self.any_count()
    }

    /// The same, unless it has a fraction.
    #[inline]
    pub fn whole_count(self) -> Option<i64> {
        plain_count(self.raw().as_bytes()).or_else(|| {
            self.count()
                .filter(|count| Some(*count as f64) == self.number())
        })
    }

    fn any_count(self) -> Option<i64> {
        plain_count(&self.text.as_bytes()[self.span()]).or_else(|| {
            let count = self.number()?.round() as i64;
            (0..=MAX_COUNT).contains(&count).then_some(count)
        })
    }

    /// A time as text or as an epoch number.
    pub fn time(self) -> Option<Time> {
        if self.is_number() {
            Time::from_epoch(self.raw())
        } else {
            Time::parse(&self.str()?)
        }
    }

    /// The time in a string that is the `date` header of an HTTP response.
    pub fn http_date(self) -> Option<Time> {
        let time = chrono::DateTime::parse_from_rfc2822(&self.str()?).ok()?;
        Some(time.to_utc().into())
    }
}

fn parse_number(raw: &str) -> Option<f64> {
    let digits = if raw.starts_with('"') {
        raw.trim_matches(['"', ' '])
    } else {
        raw
    };
    digits
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite())
}

/// Nearly all counts are a few plain digits, which need no float.
#[inline(always)]
fn plain_count(raw: &[u8]) -> Option<i64> {
    let ([b'"', digits @ .., b'"'] | [digits @ .., b'.', b'0'] | digits) = raw;
    if !(1..=MAX_COUNT.ilog10() as usize).contains(&digits.len()) {
        return None;
    }
    let mut count = 0;
    for digit in digits {
        count = 10 * count + i64::from(char::from(*digit).to_digit(10)?);
    }
    Some(count)
}
