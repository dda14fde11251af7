//! Numbers as people and spreadsheets write them: `$1,026.10`, `1.026,10 €` or `(12.00)`.

/// Each with its currency. Of two that end alike, the longer comes first.
#[rustfmt::skip]
const SYMBOLS: [(&str, &str); 12] = [
    ("US$", "USD"), ("CA$", "CAD"), ("AU$", "AUD"), ("NZ$", "NZD"), ("A$", "AUD"), ("C$", "CAD"), ("R$", "BRL"),
    ("$", "USD"), ("€", "EUR"), ("£", "GBP"), ("¥", "JPY"), ("₹", "INR"),
];
#[rustfmt::skip]
const CODES: [&str; 28] = [
    "USD", "EUR", "GBP", "JPY", "INR", "CHF", "CAD", "AUD", "NZD", "CNY", "BRL", "SEK", "NOK", "DKK", "PLN", "CZK", "HUF",
    "SGD", "HKD", "TWD", "KRW", "MXN", "ZAR", "ILS", "AED", "SAR", "THB", "IDR",
];

fn currencies() -> impl Iterator<Item = (&'static str, &'static str)> {
    SYMBOLS.into_iter().chain(CODES.map(|code| (code, code)))
}

/// The currency that a word or a symbol names.
pub(crate) fn currency_named(word: &str) -> Option<&'static str> {
    let (_, code) = currencies().find(|(symbol, _)| symbol.eq_ignore_ascii_case(word))?;
    Some(code)
}

/// A number whose decimal mark may not be known yet.
pub(super) struct Figure<'a> {
    is_negative: bool,
    /// With their marks, and any exponent.
    digits: &'a str,
    pub(super) currency: Option<&'static str>,
}

impl<'a> Figure<'a> {
    pub(super) fn new(cell: &'a str) -> Option<Self> {
        let mut figure = Self {
            is_negative: false,
            digits: cell,
            currency: None,
        };
        // The sign may stand on either side of the currency.
        figure.take_sign();
        if !figure
            .digits
            .bytes()
            .all(|byte| byte.is_ascii_digit() || byte == b'.')
        {
            figure.take_currency();
            figure.take_sign();
        }
        // An accountant's zero.
        if figure.currency.is_some()
            && ["", "-", "–"].contains(&figure.digits)
            && cell.contains(['-', '–'])
        {
            figure.digits = "0";
        }
        let is_start = |first: char| first.is_ascii_digit() || first == '.';
        // Digits that start with a zero are a name, such as an account's.
        let is_name = matches!(figure.digits.as_bytes(), [b'0', b'0'..=b'9', ..]);
        (figure.digits.starts_with(is_start) && !is_name).then_some(figure)
    }

    fn take_sign(&mut self) {
        let in_brackets = self
            .digits
            .strip_prefix('(')
            .and_then(|rest| rest.strip_suffix(')'));
        if let Some(rest) = in_brackets.or(self.digits.strip_prefix(['-', '−']))
            && !self.is_negative
        {
            self.is_negative = true;
            self.digits = rest.trim();
        }
    }

    fn take_currency(&mut self) {
        for (symbol, code) in currencies() {
            if let Some(rest) = self
                .digits
                .strip_prefix(symbol)
                .or(self.digits.strip_suffix(symbol))
            {
                self.digits = rest.trim();
                self.currency = Some(code);
                return;
            }
        }
    }

    /// Its decimal mark, if it can be read with only one of the two. `1,026` can be read with both.
    pub(super) fn sure_mark(&self) -> Option<char> {
        match (self.plain('.'), self.plain(',')) {
            (Some(_), None) => Some('.'),
            (None, Some(_)) => Some(','),
            _ => None,
        }
    }

    /// As a program writes it, if it is a number with that decimal `mark`.
    pub(super) fn plain(&self, mark: char) -> Option<String> {
        let are_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        let (number, exponent) = self
            .digits
            .split_at(self.digits.find(['e', 'E']).unwrap_or(self.digits.len()));
        let (whole, fraction) = number.split_once(mark).unwrap_or((number, ""));
        let parts_groups =
            |between: char| ['.', ',', '\'', '’'].contains(&between) || between.is_whitespace();
        let groups = Vec::from_iter(whole.split(parts_groups));
        let is_grouped = match &groups[..] {
            [_] => true,
            [first, later @ ..] => {
                (1..=3).contains(&first.len())
                    && *first != "0"
                    && later.iter().all(|group| group.len() == 3)
            }
            [] => false,
        };
        let whole = groups.concat();
        let is_number = is_grouped
            && are_digits(&whole)
            && are_digits(fraction)
            && whole.len() + fraction.len() > 0
            && (exponent.is_empty() || exponent[1..].parse::<i32>().is_ok());
        let sign = if self.is_negative { "-" } else { "" };
        let point = if fraction.is_empty() { "" } else { "." };
        is_number.then(|| [sign, &whole, point, fraction, exponent].concat())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_read_however_they_are_dressed() {
        let cases = [
            ("$1,026.10", "1026.10"),
            ("1.026,10 €", "1026.10"),
            ("1\u{202f}026,10", "1026.10"),
            ("CHF 1'026.10", "1026.10"),
            ("0,026", "0.026"),
            ("($12.00)", "-12.00"),
            ("$ (12.00)", "-12.00"),
            ("-$0.50", "-0.50"),
            ("$-0.50", "-0.50"),
            ("0.5 US$", "0.5"),
            ("1,234,567", "1234567"),
            ("$ -", "-0"),
            ("0E-6176", "0E-6176"),
        ];
        for (cell, plain) in cases {
            let figure = Figure::new(cell).unwrap();
            let mark = figure.sure_mark().unwrap_or('.');
            assert_eq!(figure.plain(mark).as_deref(), Some(plain), "{cell}");
        }
    }

    #[test]
    fn names_dates_and_versions_are_no_figures() {
        for cell in [
            "007",
            "2026-07-01",
            "1.7.2026",
            "1.2.3",
            "4o",
            "12%",
            "1 2",
            "-",
            "$",
            ".",
            "1e",
            "--5",
        ] {
            let figure = Figure::new(cell);
            assert!(
                figure.is_none_or(|figure| figure.plain('.').or(figure.plain(',')).is_none()),
                "{cell}"
            );
        }
    }
}
