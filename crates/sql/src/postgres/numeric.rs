//! Exact decimal numbers.

use std::fmt;
use std::sync::LazyLock;

use arrow::datatypes::i256;
use runlake_store::Result;

use super::{fault, out_of_range};

/// The places of a quotient, and the most that any result has.
pub(super) const MOST_PLACES: i8 = 20;
/// The places of a number that is made from text or from a float. They leave room for a time in nanoseconds.
pub(super) const OPEN_PLACES: i8 = 18;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Numeric {
    pub(crate) digits: i256,
    /// How many of them follow the point.
    pub(crate) places: i8,
}

fn power_of_ten(exponent: i32) -> Result<i256> {
    static POWERS: LazyLock<Vec<i256>> = LazyLock::new(|| {
        std::iter::successors(Some(i256::ONE), |power| power.checked_mul(10.into())).collect()
    });
    fits(
        usize::try_from(exponent)
            .ok()
            .and_then(|exponent| POWERS.get(exponent).copied()),
    )
}

fn fits(digits: Option<i256>) -> Result<i256> {
    digits.ok_or_else(|| out_of_range("numeric value"))
}

#[derive(Clone, Copy)]
pub(super) enum Rounding {
    /// Halves go away from zero.
    Nearest,
    TowardsZero,
    Down,
    Up,
}

fn divided(dividend: i256, divisor: i256, rounding: Rounding) -> Result<i256> {
    let quotient = dividend
        .checked_div(divisor)
        .ok_or_else(|| fault("22012", "division by zero"))?;
    let rest = (dividend - quotient * divisor).wrapping_abs();
    let is_negative = dividend.is_negative() != divisor.is_negative();
    let grows = match rounding {
        Rounding::Nearest => rest >= divisor.wrapping_abs() - rest,
        Rounding::TowardsZero => false,
        Rounding::Down => is_negative && rest != i256::ZERO,
        Rounding::Up => !is_negative && rest != i256::ZERO,
    };
    let step = if is_negative {
        i256::MINUS_ONE
    } else {
        i256::ONE
    };
    Ok(if grows { quotient + step } else { quotient })
}

impl Numeric {
    pub(crate) fn new(digits: impl Into<i128>, places: i8) -> Self {
        Self {
            digits: i256::from_i128(digits.into()),
            places,
        }
    }

    /// Reads `-1.5` or `1e-3`. Places past the fortieth are cut off.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
        if !is_digits(whole.strip_prefix(['+', '-']).unwrap_or(whole)) || !is_digits(fraction) {
            return None;
        }
        let fraction = &fraction[..fraction.len().min(40)];
        let digits = i256::from_string(&format!("{whole}{fraction}"))?;
        let places = (fraction.len() as i32).checked_sub(exponent.parse().ok()?)?;
        if places > 70 {
            return Some(Self::new(0, 0));
        }
        let number = Self {
            digits,
            places: places.try_into().ok()?,
        };
        number
            .with_places(number.places.max(0), Rounding::Nearest)
            .ok()
    }

    /// Its first 15 digits, as PostgreSQL takes them.
    pub(super) fn from_float(float: f64) -> Result<Self> {
        Self::parse(&format!("{float:.14e}"))
            .map(Self::trimmed)
            .ok_or_else(|| out_of_range("numeric value"))
    }

    pub(super) fn to_float(self) -> f64 {
        match self.digits.to_i128() {
            // Both are exact as floats, so the quotient is the nearest one.
            Some(digits) if digits.unsigned_abs() < 1 << 53 && (0..=22).contains(&self.places) => {
                digits as f64 / 10_f64.powi(self.places.into())
            }
            _ => self.to_string().parse().unwrap_or(f64::NAN),
        }
    }

    pub(super) fn with_places(self, places: i8, rounding: Rounding) -> Result<Self> {
        let digits = match i32::from(places) - i32::from(self.places) {
            0 => self.digits,
            more @ 1.. => fits(self.digits.checked_mul(power_of_ten(more)?))?,
            fewer => divided(self.digits, power_of_ten(-fewer)?, rounding)?,
        };
        Ok(Self { digits, places })
    }

    pub(super) fn has_at_most(self, digits: u8) -> bool {
        power_of_ten(digits.into()).is_ok_and(|bound| self.digits.wrapping_abs() < bound)
    }

    /// Without the zeros at the end of its fraction.
    pub(crate) fn trimmed(mut self) -> Self {
        let ten = i256::from(10);
        while self.places > 0 && self.digits % ten == i256::ZERO {
            self = Self {
                digits: self.digits / ten,
                places: self.places - 1,
            };
        }
        self
    }

    /// The digits of both with the same places, and those.
    fn aligned(self, other: Self) -> Result<(i256, i256, i8)> {
        let places = self.places.max(other.places);
        let digits = |number: Self| {
            number
                .with_places(places, Rounding::Nearest)
                .map(|number| number.digits)
        };
        Ok((digits(self)?, digits(other)?, places))
    }

    pub(super) fn negated(self) -> Self {
        Self {
            digits: self.digits.wrapping_neg(),
            ..self
        }
    }

    pub(super) fn plus(self, other: Self) -> Result<Self> {
        let (a, b, places) = self.aligned(other)?;
        Ok(Self {
            digits: fits(a.checked_add(b))?,
            places,
        })
    }

    pub(super) fn times(self, other: Self) -> Result<Self> {
        Ok(Self {
            digits: fits(self.digits.checked_mul(other.digits))?,
            places: self.places.saturating_add(other.places),
        })
    }

    pub(super) fn over(self, other: Self) -> Result<Self> {
        let dividend =
            self.with_places(MOST_PLACES.saturating_add(other.places), Rounding::Nearest)?;
        Ok(Self {
            digits: divided(dividend.digits, other.digits, Rounding::Nearest)?,
            places: MOST_PLACES,
        })
    }

    pub(super) fn modulo(self, other: Self) -> Result<Self> {
        let (a, b, places) = self.aligned(other)?;
        Ok(Self {
            digits: a - divided(a, b, Rounding::TowardsZero)? * b,
            places,
        })
    }

    /// Its digits before and after the point, without the sign.
    pub(crate) fn parts(self) -> (String, String) {
        let places = self.places.max(0) as usize;
        let zeros = "0".repeat(self.places.min(0).unsigned_abs().into());
        let mut whole = format!(
            "{:0>width$}{zeros}",
            self.digits.wrapping_abs().to_string(),
            width = places + 1
        );
        let fraction = whole.split_off(whole.len() - places);
        (whole, fraction)
    }

    /// As it is shown. Places that only its type gave it would suggest a precision that nobody asked for.
    pub(crate) fn shown(self) -> Self {
        if self.places >= OPEN_PLACES {
            self.trimmed()
        } else {
            self
        }
    }
}

impl fmt::Display for Numeric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (whole, fraction) = self.shown().parts();
        let sign = if self.digits.is_negative() { "-" } else { "" };
        let point = if fraction.is_empty() { "" } else { "." };
        write!(f, "{sign}{whole}{point}{fraction}")
    }
}
