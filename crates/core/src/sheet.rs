//! CSV as a spreadsheet saves it: any of three separators, empty rows and columns, and a title above the header.

use std::io::Read;
use std::path::Path;

use runlake_store::{Error, Result};

const MAX_BYTES: u64 = 256 << 20;
/// How many rows the separator and the header are looked for in.
const HEAD_ROWS: usize = 50;

/// The cells of a CSV file, without white space around them.
pub struct Sheet {
    /// Each row that is not empty, with its line.
    rows: Vec<(u64, Vec<String>)>,
}

/// The part of a sheet from its header down.
pub struct Columns {
    /// In lower case.
    pub names: Vec<String>,
    /// Each has a cell for each name.
    pub rows: Vec<(u64, Vec<String>)>,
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

impl Sheet {
    pub fn read(path: &Path) -> Result<Self> {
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
        let text = str::from_utf8(&bytes)
            .ok()
            .filter(|text| !text.contains('\0'));
        let text = text.ok_or_else(|| refuse("is not text in UTF-8; save it as \"CSV UTF-8\""))?;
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
        Ok(Self {
            rows: parse(text, separator.map_or(b',', |(_, separator)| separator)).collect(),
        })
    }

    /// The header is the first row of several cells whose first `is_known`, or else the first that is about as wide as any.
    pub fn columns(mut self, is_known: impl Fn(&str) -> bool) -> Result<Columns> {
        let head = &self.rows[..self.rows.len().min(HEAD_ROWS)];
        let widest = head.iter().map(|(_, row)| filled(row)).max().unwrap_or(0);
        let starts_known = |row: &[String]| {
            row.iter()
                .find(|cell| !cell.is_empty())
                .is_some_and(|cell| is_known(&cell.to_lowercase()))
        };
        let place = head
            .iter()
            .position(|(_, row)| filled(row) > 1 && starts_known(row));
        let place = place.or_else(|| {
            head.iter()
                .position(|(_, row)| 3 * filled(row) >= 2 * widest)
        });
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
        })
    }
}
