//! The templates of `to_char` for numbers, such as `FM$999,990.00` and `990.0%`.

use runlake_store::Result;

use super::digits::split_while;
use super::numeric::Rounding;
use super::{Numeric, unsupported};

pub(super) fn format(number: Numeric, template: &str) -> Result<String> {
    let upper = template.to_ascii_uppercase();
    let is_filled = !upper.contains("FM");
    let pattern = upper.replace("FM", "").replace('G', ",").replace('D', ".");
    let is_digit = |c: char| c == '9' || c == '0';
    let is_numeric = |c: char| is_digit(c) || c == ',' || c == '.';
    let (prefix, rest) = split_while(&pattern, |c| !is_numeric(c));
    let (body, suffix) = split_while(rest, is_numeric);
    let (before, after) = body.split_once('.').unwrap_or((body, ""));
    let is_literal =
        |text: &str| !text.contains(|c: char| c.is_alphanumeric() || "\",.".contains(c));
    if !is_literal(prefix)
        || !is_literal(suffix)
        || !before.starts_with(is_digit)
        || !after.chars().all(is_digit)
        || after.len() > 30
    {
        return Err(unsupported(format_args!(
            "the template \"{template}\" for a number"
        )));
    }

    let number = number.with_places(after.len() as i8, Rounding::Nearest)?;
    let (whole, fraction) = number.parts();
    let whole = if after.is_empty() {
        &whole
    } else {
        whole.trim_start_matches('0')
    };
    let room = before.matches(is_digit).count();
    let overflows = whole.len() > room;
    let mut digits = format!("{whole:>room$}").into_bytes().into_iter();
    let mut blanks = String::new();
    let mut shown = String::new();
    for place in before.chars() {
        let digit = if place == ',' {
            ','
        } else {
            digits.next().map_or(' ', char::from)
        };
        match digit {
            ',' | ' ' if shown.is_empty() && place != '0' && !overflows => blanks.push(' '),
            ',' => shown.push(','),
            _ if overflows => shown.push('#'),
            ' ' => shown.push('0'),
            digit => shown.push(digit),
        }
    }
    if body.contains('.') {
        let least = if is_filled {
            after.len()
        } else {
            after.trim_end_matches('9').len()
        };
        let fraction = &fraction[..fraction.trim_end_matches('0').len().max(least)];
        if shown.is_empty() && fraction.is_empty() {
            shown.push('0');
        }
        shown.push('.');
        shown += &if overflows {
            "#".repeat(after.len())
        } else {
            fraction.into()
        };
    }
    let sign = if number.digits.is_negative() {
        "-"
    } else if is_filled {
        " "
    } else {
        ""
    };
    Ok(format!(
        "{prefix}{}{sign}{shown}{suffix}",
        if is_filled { &*blanks } else { "" }
    ))
}
