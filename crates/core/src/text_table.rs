//! Rows of text as an aligned table.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Nothing is padded to more than this, so that one long text does not bloat every row.
const WIDEST_PADDING: usize = 120;

const NARROWEST_CUT: usize = 8;

pub struct Layout {
    widths: Vec<usize>,
    numeric: Vec<bool>,
    /// The columns whose text may be cut.
    may_cut: Vec<bool>,
}

/// Whether a column of that name holds ids, which are of no use in part.
fn holds_ids(name: &str) -> bool {
    name.ends_with("_id") || ["id", "key", "run"].contains(&name)
}

impl Layout {
    /// Fits `rows` to `terminal` columns, if given, by cutting the widest text. The first row has the headings.
    /// Numbers and ids are never cut.
    pub fn new(rows: &[Vec<String>], numeric: Vec<bool>, terminal: Option<usize>) -> Self {
        let widest = |column: usize| {
            rows.iter()
                .map(|row| row[column].width())
                .max()
                .unwrap_or(0)
        };
        let may_cut: Vec<bool> = (0..numeric.len())
            .map(|column| terminal.is_some() && !numeric[column] && !holds_ids(&rows[0][column]))
            .collect();
        let limit = |column: usize| match terminal {
            Some(width) if may_cut[column] => width,
            _ => WIDEST_PADDING,
        };
        let mut widths: Vec<usize> = (0..numeric.len())
            .map(|column| widest(column).min(limit(column)))
            .collect();
        while terminal.is_some_and(|terminal| span(&widths) > terminal) {
            let texts = widths
                .iter_mut()
                .zip(&may_cut)
                .filter(|(width, may_cut)| **may_cut && **width > NARROWEST_CUT);
            let Some((widest, _)) = texts.max() else {
                break;
            };
            *widest -= 1;
        }
        Self {
            widths,
            numeric,
            may_cut,
        }
    }

    pub fn line(&self, cells: &[String]) -> String {
        let cells = cells.iter().enumerate().map(|(column, text)| {
            let (width, numeric) = (self.widths[column], self.numeric[column]);
            let text = if self.may_cut[column] {
                cut(text, width)
            } else {
                text.clone()
            };
            let padding = " ".repeat(width.saturating_sub(text.width()));
            if numeric {
                padding + &text
            } else {
                text + &padding
            }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    }

    /// The columns of a terminal that a line takes.
    pub fn width(&self) -> usize {
        span(&self.widths)
    }

    pub fn rule(&self) -> String {
        self.line(
            &self
                .widths
                .iter()
                .map(|width| "-".repeat(*width))
                .collect::<Vec<_>>(),
        )
    }
}

/// A table whose first row has the headings and whose last is the total, with a rule beside each.
pub(crate) fn with_total(
    rows: &[Vec<String>],
    numeric: Vec<bool>,
    terminal: Option<usize>,
) -> String {
    let layout = Layout::new(rows, numeric, terminal);
    let mut text = String::new();
    for (index, row) in rows.iter().enumerate() {
        if index == 1 || index == rows.len() - 1 {
            text += &layout.rule();
        }
        text += &layout.line(row);
    }
    text
}

/// The width of columns side by side.
fn span(widths: &[usize]) -> usize {
    widths
        .iter()
        .map(|width| width + 2)
        .sum::<usize>()
        .saturating_sub(2)
}

/// A row as a line for each column, as `\x` shows it. With `limit`, all but ids are cut to that many columns.
pub fn record(names: &[String], row: &[String], limit: Option<usize>) -> String {
    let width = names.iter().map(|name| name.width()).max().unwrap_or(0);
    let line = |(name, text): (&String, &String)| {
        let room = match limit {
            Some(limit) if !holds_ids(name) => limit.saturating_sub(width + 2).max(NARROWEST_CUT),
            _ => usize::MAX,
        };
        let line = format!(
            "{name}{}  {}",
            " ".repeat(width - name.width()),
            cut(text, room)
        );
        line.trim_end().to_owned() + "\n"
    };
    names.iter().zip(row).map(line).collect::<String>() + "\n"
}

/// `text`, or as much of it as fits in `width` columns with an ellipsis.
fn cut(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.into();
    }
    let mut kept = String::new();
    let mut used = 1;
    for character in text.chars() {
        used += character.width().unwrap_or(0);
        if used > width {
            break;
        }
        kept.push(character);
    }
    kept + "…"
}
