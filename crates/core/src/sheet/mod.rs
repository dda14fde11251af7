//! CSV as a spreadsheet saves it: any of three separators, empty rows and columns, and a title above the header.
//!
//! A [`Sheet`] gives its [`Columns`] as text, or a [`Table`] of figures and dates without its rows of totals.

mod dates;
mod figures;
mod table;
mod totals;

use std::io::Read;
use std::path::Path;

use runlake_store::{Error, Result};

pub(crate) use self::figures::currency_named;
pub use self::table::{Column, Table, Values};
pub(crate) use self::totals::is_total_word;

const MAX_BYTES: u64 = 256 << 20;
/// How many rows the separator and the header are looked for in.
const HEAD_ROWS: usize = 50;

/// The cells of a CSV file, without white space around them.
pub struct Sheet {
    /// Each row that is not empty, with its line.
    rows: Vec<(u64, Vec<String>)>,
    separator: u8,
    /// The line of a quote that is never closed.
    open_quote: Option<u64>,
}

/// The part of a sheet from its header down.
pub struct Columns {
    /// In lower case.
    pub names: Vec<String>,
    /// Each has a cell for each name.
    pub rows: Vec<(u64, Vec<String>)>,
    separator: u8,
}

fn filled(row: &[String]) -> usize {
    row.iter().filter(|cell| !cell.is_empty()).count()
}

fn parse(text: &str, separator: u8) -> impl Iterator<Item = (u64, Vec<String>)> {
    let reader = csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let cells = |record: csv::StringRecord| {
        (
            record.position().map_or(0, csv::Position::line),
            record
                .iter()
                .map(|cell| cell.trim().to_owned())
                .collect::<Vec<_>>(),
        )
    };
    reader
        .into_records()
        .flatten()
        .map(cells)
        .filter(|(_, row)| filled(row) > 0)
}

/// The text of a file that may be packed.
pub fn read_text(path: &Path) -> Result<String> {
    let refuse = |problem: &str| Error::invalid(format!("{} {problem}", path.display()));
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| {
            crate::source::decode(Box::new(file))?
                .take(MAX_BYTES + 1)
                .read_to_end(&mut bytes)
        })
        .map_err(|error| Error::io("read", path.display(), error))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(refuse(&format!(
            "is larger than the limit of {} MiB",
            MAX_BYTES >> 20
        )));
    }
    let text = String::from_utf8(bytes)
        .ok()
        .filter(|text| !text.contains('\0'));
    text.ok_or_else(|| refuse("is not text in UTF-8; save it as \"CSV UTF-8\""))
}

impl Sheet {
    pub fn read(path: &Path) -> Result<Self> {
        Ok(Self::parse(&read_text(path)?))
    }

    pub fn parse(text: &str) -> Self {
        // Commas also occur inside cells, so the others win a tie.
        let divided_rows = |separator: &u8| {
            parse(text, *separator)
                .take(HEAD_ROWS)
                .filter(|(_, row)| filled(row) > 1)
                .count()
        };
        let separator = [b',', b';', b'\t']
            .into_iter()
            .map(|separator| (divided_rows(&separator), separator))
            .filter(|(rows, _)| *rows > 0)
            .max_by_key(|(rows, _)| *rows);
        let separator = separator.map_or(b',', |(_, separator)| separator);
        let rows = Vec::from_iter(parse(text, separator));
        // A cell whose quote stays open takes the rest of the file.
        let has_odd_quotes = text.matches('"').count() % 2 == 1;
        let last = rows
            .last()
            .filter(|(_, row)| row.last().is_some_and(|cell| cell.contains('\n')));
        Self {
            open_quote: last.filter(|_| has_odd_quotes).map(|(line, _)| *line),
            rows,
            separator,
        }
    }

    /// The header is the first row of several cells whose first `is_known`, or else the first that is about as wide as any.
    pub fn header_place(&self, is_known: impl Fn(&str) -> bool) -> Option<usize> {
        let head = &self.rows[..self.rows.len().min(HEAD_ROWS)];
        let widest = head.iter().map(|(_, row)| filled(row)).max().unwrap_or(0);
        let starts_known = |row: &[String]| {
            row.iter()
                .find(|cell| !cell.is_empty())
                .is_some_and(|cell| is_known(&cell.to_lowercase()))
        };
        // A table of figures may have no heading above the names of its rows.
        let has_empty_corner = |place: usize| {
            let has_figure = |(_, row): &(u64, Vec<String>)| {
                row.iter().any(|cell| figures::Figure::new(cell).is_some())
            };
            let row = &head[place].1;
            row[0].is_empty()
                && filled(row) + 1 == widest
                && head.get(place + 1).is_some_and(has_figure)
        };
        let known = head
            .iter()
            .position(|(_, row)| filled(row) > 1 && starts_known(row));
        known.or_else(|| {
            (0..head.len())
                .find(|place| 3 * filled(&head[*place].1) >= 2 * widest || has_empty_corner(*place))
        })
    }

    /// Fails if a row goes on beyond the header at `place`, as it does when a cell such as `example` lacks its quotes.
    pub fn check_widths(&self, place: Option<usize>, example: &str) -> Result<()> {
        let [(_, header), rows @ ..] = &self.rows[place.unwrap_or(0)..] else {
            return Ok(());
        };
        match rows
            .iter()
            .find(|(_, row)| row.len() > header.len() && filled(&row[header.len()..]) > 0)
        {
            Some((line, _)) => Err(Error::invalid(format!(
                "line {line} has more cells than the header; put quotes around a cell such as \"{example}\""
            ))),
            None => Ok(()),
        }
    }

    /// Those that have a heading.
    pub fn columns(self, is_known: impl Fn(&str) -> bool) -> Result<Columns> {
        let place = self.header_place(is_known);
        self.columns_from(place)
    }

    /// All that have a heading or a cell, as figures and dates.
    pub fn table(mut self, is_known: impl Fn(&str) -> bool) -> Result<Table> {
        let place = self.header_place(is_known);
        self.check_widths(place, "1,026.10")?;
        let (titles, rest) = self.rows.split_at_mut(place.unwrap_or(0));
        let title = Vec::from_iter(titles.iter().map(|(_, row)| row.join(" "))).join(" ");
        if let [(_, header), rows @ ..] = rest {
            for (_, row) in rows {
                for (number, (heading, cell)) in (1..).zip(header.iter_mut().zip(row)) {
                    if heading.is_empty() && !cell.is_empty() {
                        *heading = format!("column_{number}");
                    }
                }
            }
        }
        Table::new(self.columns_from(place)?, title)
    }

    fn columns_from(mut self, place: Option<usize>) -> Result<Columns> {
        if let Some(line) = self.open_quote {
            return Err(Error::invalid(format!(
                "a quote in line {line} is never closed"
            )));
        }
        let Some((_, header)) = place.and_then(|place| self.rows.drain(..=place).next_back())
        else {
            return Err(Error::invalid("it is empty"));
        };
        let places: Vec<usize> = (0..header.len())
            .filter(|place| !header[*place].is_empty())
            .collect();
        let names: Vec<String> = places
            .iter()
            .map(|place| header[*place].to_lowercase())
            .collect();
        if let Some((_, name)) = names
            .iter()
            .enumerate()
            .find(|(place, name)| names[..*place].contains(name))
        {
            return Err(Error::invalid(format!("two columns are called `{name}`")));
        }
        for (_, row) in &mut self.rows {
            *row = places
                .iter()
                .map(|place| row.get_mut(*place).map(std::mem::take).unwrap_or_default())
                .collect();
        }
        Ok(Columns {
            names,
            rows: self.rows,
            separator: self.separator,
        })
    }
}
