//! The rows of a sheet that are not of its data: totals, a header that comes again, and remarks at the end.

use super::Columns;
use super::dates::Date;
use super::figures::Figure;

#[rustfmt::skip]
const TOTAL_WORDS: [&str; 16] = [
    "total", "totals", "grand total", "subtotal", "sub-total", "sum", "all", "all models", "amount due", "summe",
    "zwischensumme", "gesamt", "gesamtergebnis", "ergebnis", "totale", "totaal",
];

/// Removes them, and returns their lines. `mark` is the sheet's decimal mark.
pub(super) fn remove(columns: &mut Columns, mark: char) -> Vec<u64> {
    let number = |cell: &str| {
        let figure = Figure::new(cell)?;
        figure
            .plain(figure.sure_mark().unwrap_or(mark))?
            .parse::<f64>()
            .ok()
    };
    let width = columns.names.len();
    let mut all = Sums::new(width);
    let mut since_total = Sums::new(width);
    let mut kept: Vec<(u64, Vec<String>)> = Vec::new();
    let mut removed = Vec::new();
    let last_full = columns
        .rows
        .iter()
        .rposition(|(_, row)| super::filled(row) > 1);
    for (place, (line, row)) in std::mem::take(&mut columns.rows).into_iter().enumerate() {
        let numbers = Vec::from_iter(row.iter().map(|cell| number(cell)));
        let is_sum = all.is_matched_by(&numbers) || since_total.is_matched_by(&numbers);
        let above = kept.last().map_or(&[][..], |(_, row)| row);
        let beside_above = || row.iter().zip(above);
        // Words where the row above has a date or a figure.
        let is_typed = |cell: &str| number(cell).is_some() || Date::new(cell).is_some();
        let is_out_of_place = || {
            beside_above()
                .any(|(cell, above)| !cell.is_empty() && !is_typed(cell) && is_typed(above))
        };
        let gap = beside_above().position(|(cell, above)| cell.is_empty() && !above.is_empty());

        // A customer may be called Total, so the word alone does not settle it.
        let is_named_total = if row.iter().any(|cell| is_total_word(cell)) {
            is_sum || is_out_of_place() || (gap.is_some() && Some(place) >= last_full)
        } else {
            row.iter().any(|cell| has_total_word(cell))
                && (is_out_of_place() || (is_sum && gap.is_some()))
        };
        // It has a gap where the others have their names, and then nothing but sums.
        let lacks_name = gap.is_some_and(|gap| numbers[..gap].iter().all(Option::is_none));
        let is_bare_total = lacks_name
            && [&all, &since_total]
                .iter()
                .any(|sums| sums.rows > 1 && sums.has_all(&numbers));
        let is_header = row
            .iter()
            .zip(&columns.names)
            .all(|(cell, name)| cell.to_lowercase() == *name);
        let is_remark = width > 1 && Some(place) > last_full && is_out_of_place();
        if is_named_total || is_bare_total || is_header || is_remark {
            removed.push(line);
            since_total = Sums::new(width);
        } else {
            all.add(&numbers);
            since_total.add(&numbers);
            kept.push((line, row));
        }
    }
    columns.rows = kept;
    removed
}

/// As `Total:` and `Grand total` are.
pub(crate) fn is_total_word(cell: &str) -> bool {
    let word = cell.trim_end_matches(':');
    TOTAL_WORDS
        .iter()
        .any(|total| total.eq_ignore_ascii_case(word))
}

/// As `Total for July` and `gpt-4o Total` have.
fn has_total_word(cell: &str) -> bool {
    let mut words = cell.split_whitespace();
    [words.next(), words.next_back()]
        .into_iter()
        .flatten()
        .any(is_total_word)
}

/// Those of each column, over some rows.
struct Sums {
    sums: Vec<f64>,
    rows: usize,
}

impl Sums {
    fn new(width: usize) -> Self {
        Self {
            sums: vec![0.0; width],
            rows: 0,
        }
    }

    fn add(&mut self, numbers: &[Option<f64>]) {
        self.rows += 1;
        for (sum, number) in self.sums.iter_mut().zip(numbers) {
            *sum += number.unwrap_or(0.0);
        }
    }

    /// For each of `numbers`, whether it is the sum of its column. Each row may have been rounded to the cent.
    fn matches(&self, numbers: &[Option<f64>]) -> impl Iterator<Item = bool> {
        self.sums.iter().zip(numbers).filter_map(|(sum, number)| {
            let rounding = (0.005 * (self.rows + 1) as f64).min(0.05 * sum.abs());
            let number = number.filter(|number| *number != 0.0)?;
            Some((number - sum).abs() <= rounding)
        })
    }

    fn is_matched_by(&self, numbers: &[Option<f64>]) -> bool {
        self.matches(numbers).any(|is_sum| is_sum)
    }

    fn has_all(&self, numbers: &[Option<f64>]) -> bool {
        self.is_matched_by(numbers) && self.matches(numbers).all(|is_sum| is_sum)
    }
}
