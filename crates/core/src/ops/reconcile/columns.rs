//! The columns of a bill, whichever of the usual names they have.

use chrono::NaiveDate;
use runlake_json::time::Time;
use runlake_store::{Error, Result};

use super::line::{Line, TokenKind};
use crate::sheet::{Column, Table, Values, currency_named, is_total_word};
use crate::wording::printable;

/// The names of each column, the likeliest first.
#[rustfmt::skip]
pub(super) const DAYS: [&str; 11] = [
    "usage_date_utc", "starting_at", "start_time", "day", "date", "usage_date", "created_at", "chargeperiodstart",
    "line_item_usage_start_date", "usage_start_time", "datum",
];
const ENDS: [&str; 6] = [
    "ending_at",
    "end_time",
    "period_end",
    "end_date",
    "end",
    "chargeperiodend",
];
#[rustfmt::skip]
const AMOUNTS: [&str; 15] = [
    "cost_usd", "amount_value", "cost_amount", "amount_usd", "billed_usd", "billedcost", "net_cost", "net_amount",
    "cost_total", "total_cost", "line_item_unblended_cost", "cost", "amount", "spend", "betrag",
];
/// An amount that has none of those names has one of these words.
const AMOUNT_WORDS: [&str; 10] = [
    "cost", "costs", "amount", "usd", "spend", "billed", "charge", "charges", "total", "kosten",
];
const OTHER_WORDS: [&str; 6] = ["list", "unit", "per", "tokens", "requests", "calls"];
const LIST_AMOUNTS: [&str; 5] = [
    "list_price_usd",
    "list_amount_value",
    "list_amount",
    "cost_list_amount",
    "listcost",
];
/// The name of a column of currencies has one of these.
const CURRENCY_WORDS: [&str; 4] = ["currency", "ccy", "unit", "währung"];
const HOSTS: [&str; 4] = ["provider", "vendor", "host", "cloud"];
#[rustfmt::skip]
const MODELS: [&str; 7] = ["model", "group_model", "model_version", "model_name", "model_id", "model_permaslug", "modell"];
const ITEMS: [&str; 7] = [
    "line_item",
    "description",
    "chargedescription",
    "item",
    "product",
    "sku",
    "service",
];
const COST_TYPES: [&str; 2] = ["cost_type", "group_cost_type"];
const TOKEN_TYPES: [&str; 2] = ["token_type", "group_token_type"];

/// The columns of a usage report, without any `usage_` before them.
#[rustfmt::skip]
const COUNTS: [(TokenKind, &[&str]); 4] = [
    (TokenKind::Input, &["uncached_input_tokens", "input_tokens_no_cache", "input_tokens"]),
    (TokenKind::CacheRead, &["cache_read_input_tokens", "input_tokens_cache_read", "input_cached_tokens"]),
    (TokenKind::CacheWrite, &[
        "cache_creation_ephemeral_5m_input_tokens", "cache_creation_ephemeral_1h_input_tokens", "input_tokens_cache_write_5m",
        "input_tokens_cache_write_1h", "input_cache_write_tokens",
    ]),
    (TokenKind::Output, &["output_tokens"]),
];

/// The description of a charge that is not for tokens has one of these.
#[rustfmt::skip]
const CHARGES: [&str; 17] = [
    "web search", "file search", "tool call", "code execution", "code interpreter", "container", "storage", "session",
    "training", "tax", "vat", "credit", "fee", "support", "seat", "subscription", "discount",
];

fn named<'t>(table: &'t Table, names: &[&str]) -> Option<&'t Column> {
    names
        .iter()
        .find_map(|name| table.columns.iter().find(|column| column.name == *name))
}

fn lacks(table: &Table, what: &str, example: &str) -> Error {
    let names = Vec::from_iter(table.columns.iter().map(|column| &*column.name)).join(", ");
    Error::invalid(format!(
        "none of its columns ({}) is {what}; call that one `{example}`",
        printable(&names)
    ))
}

fn unreadable(column: &Column, doubt: Option<&str>, what: &str) -> Error {
    let first = column
        .cells
        .iter()
        .find(|cell| !cell.is_empty())
        .map_or("", |cell| cell);
    let usual = format!(
        "has `{}`, which is not {what}",
        printable(&runlake_formats::text::clip(first, 40))
    );
    Error::invalid(format!(
        "its column `{}` {}",
        printable(&column.name),
        doubt.unwrap_or(&usual)
    ))
}

/// The UTC day of each row.
pub(super) fn days(table: &Table) -> Result<Vec<Option<NaiveDate>>> {
    let has_dates = |column: &&Column| {
        matches!(column.values, Values::Dates { .. })
            || column
                .name
                .split('_')
                .any(|word| ["day", "date"].contains(&word))
    };
    let column = named(table, &DAYS).or(table.columns.iter().find(has_dates));
    let column = column.ok_or_else(|| lacks(table, "a day", "day"))?;
    let starts = days_in(column)?;
    let ends = named(table, &ENDS)
        .and_then(|column| days_in(column).ok())
        .unwrap_or_default();
    for ((start, end), line) in starts.iter().zip(ends).zip(&table.lines) {
        if start
            .zip(end)
            .is_some_and(|(start, end)| (end - start).num_days() > 1)
        {
            return Err(Error::invalid(format!(
                "line {line} is for several days; save the report by day"
            )));
        }
    }
    Ok(starts)
}

fn days_in(column: &Column) -> Result<Vec<Option<NaiveDate>>> {
    match &column.values {
        Values::Dates { values, .. } => Ok(values
            .iter()
            .map(|time| Some(time.as_ref()?.date()))
            .collect()),
        // OpenAI writes seconds since 1970.
        Values::Figures(values) if values.iter().flatten().all(|value| value.len() >= 10) => {
            let day = |value: &Option<String>| {
                Some(Time::from_epoch(value.as_ref()?)?.utc().date_naive())
            };
            Ok(values.iter().map(day).collect())
        }
        Values::Figures(_) => Err(unreadable(column, None, "a day")),
        Values::Text { doubt } => Err(unreadable(column, doubt.as_deref(), "a day")),
    }
}

/// Those of a table that say what was billed.
pub(super) struct Columns<'t> {
    pub(super) provider: Option<&'static str>,
    pub(super) amount: Option<&'t Column>,
    list_amount: Option<&'t Column>,
    /// The billionths of a dollar in one unit of those.
    unit: f64,
    model: Option<&'t Column>,
    host: Option<&'t Column>,
    item: Option<&'t Column>,
    cost_type: Option<&'t Column>,
    token_type: Option<&'t Column>,
    quantity: Option<&'t Column>,
    quantity_unit: Option<&'t Column>,
    counts: Vec<(TokenKind, &'t Column)>,
}

fn text(column: Option<&Column>, row: usize) -> Option<&str> {
    Some(&*column?.cells[row]).filter(|cell| !["", "-", "--"].contains(cell))
}

fn number(column: Option<&Column>, row: usize) -> Option<f64> {
    let Values::Figures(values) = &column?.values else {
        return None;
    };
    // No bill has a figure so large, and sums of smaller ones fit.
    values[row]
        .as_ref()?
        .parse()
        .ok()
        .filter(|number: &f64| number.abs() < 1e15)
}

impl<'t> Columns<'t> {
    pub(super) fn new(table: &'t Table, notes: &mut Vec<String>) -> Result<Self> {
        let has = |names: &[&str]| named(table, names).is_some();
        let provider = if has(&["starting_at", "usage_date_utc"]) {
            Some("anthropic")
        } else if has(&["start_time"])
            && has(&[
                "amount_value",
                "num_model_requests",
                "start_time_iso",
                "object",
            ])
        {
            Some("openai")
        } else {
            has(&["model_permaslug"]).then_some("openrouter")
        };
        let amount = amount_column(table, provider.is_some(), notes)?;
        // Only a provider's own report is known to say whether its input includes the cache.
        let mut counts = Vec::new();
        for column in table.columns.iter().filter(|_| provider.is_some()) {
            let name = column.name.trim_start_matches("usage_");
            counts.extend(
                COUNTS
                    .iter()
                    .filter(|(_, names)| names.contains(&name))
                    .map(|(kind, _)| (*kind, column)),
            );
        }
        // Anthropic's API gives cents, and its console dollars.
        let is_in_cents =
            has(&["starting_at"]) || amount.is_some_and(|column| column.name.contains("cents"));
        Ok(Self {
            provider,
            amount,
            list_amount: named(table, &LIST_AMOUNTS),
            unit: if is_in_cents { 1e7 } else { 1e9 },
            model: named(table, &MODELS).or(table
                .columns
                .iter()
                .find(|column| column.name.ends_with("_model"))),
            host: named(table, &HOSTS),
            item: named(table, &ITEMS),
            cost_type: named(table, &COST_TYPES),
            token_type: named(table, &TOKEN_TYPES),
            quantity: named(table, &["quantity"]),
            quantity_unit: named(table, &["quantity_unit"]),
            counts,
        })
    }

    /// Whether any of so many `rows` names a model.
    pub(super) fn names_models(&self, rows: usize) -> bool {
        (0..rows).any(|row| text(self.model, row).is_some_and(|name| !is_total_word(name)))
    }

    pub(super) fn line(&self, row: usize, day: NaiveDate) -> Line {
        let item = text(self.item, row);
        // OpenAI's items are like `batch api | gpt-4o, cached input`.
        let (in_item, rest) = item
            .map(|item| item.rsplit_once(',').unwrap_or((item, item)))
            .unzip();
        let in_item = in_item
            .and_then(|name| name.rsplit('|').next())
            .map(str::trim);
        // Some are like `gpt-image-1 image, output`.
        let in_item = in_item.map(|name| {
            [" audio", " image", " text"]
                .iter()
                .find_map(|end| name.strip_suffix(end))
                .unwrap_or(name)
        });
        let own_model = text(self.model, row);
        let charge = match text(self.cost_type, row) {
            Some(kind) if !["token", "tokens", "regular"].contains(&&*kind.to_lowercase()) => {
                Some(kind.replace('_', " "))
            }
            _ => [item, own_model]
                .into_iter()
                .flatten()
                .find(|text| names_charge(text))
                .map(String::from),
        };
        let model = if charge.is_some() {
            own_model.filter(|model| !names_charge(model))
        } else {
            own_model.or(in_item)
        };
        let kind = text(self.token_type, row)
            .or(rest)
            .and_then(TokenKind::named_in);
        let money = |column| Some((number(column, row)? * self.unit).round() as i128);
        Line {
            day,
            model: model.map(String::from),
            host: [text(self.host, row), own_model]
                .into_iter()
                .flatten()
                .find_map(cloud),
            kind,
            amount: money(self.amount),
            list_amount: money(self.list_amount),
            tokens: if charge.is_none() {
                self.tokens(row, kind)
            } else {
                None
            },
            charge,
        }
    }

    fn tokens(&self, row: usize, kind: Option<TokenKind>) -> Option<[f64; 4]> {
        let mut tokens = [0.0; 4];
        let unit = match text(self.quantity_unit, row) {
            Some("tokens") => 1.0,
            Some("1000_tokens") => 1000.0,
            _ => 0.0,
        };
        if let Some((kind, quantity)) = kind.zip(number(self.quantity, row)) {
            tokens[kind as usize] = quantity * unit;
        }
        for (kind, column) in &self.counts {
            tokens[*kind as usize] += number(Some(column), row).unwrap_or(0.0);
        }
        // OpenAI's usage report has the cache inside the input.
        if self.provider == Some("openai") && !self.counts.is_empty() {
            let [input, read, written, _] = &mut tokens;
            *input = (*input - *read - *written).max(0.0);
        }
        (tokens.iter().sum::<f64>() > 0.0).then_some(tokens)
    }
}

/// The price data's name for a cloud that `text` names.
fn cloud(text: &str) -> Option<&'static str> {
    let text = text.to_lowercase();
    let clouds = [
        ("bedrock", "aws"),
        ("aws", "aws"),
        ("azure", "azure"),
        ("vertex", "google"),
    ];
    let (_, name) = clouds.into_iter().find(|(word, _)| text.contains(word))?;
    Some(name)
}

fn names_charge(text: &str) -> bool {
    let spaced = format!(
        " {} ",
        text.to_lowercase()
            .replace(|between: char| !between.is_alphanumeric(), " ")
    );
    let has = |words: &str| {
        spaced.contains(&format!(" {words} ")) || spaced.contains(&format!(" {words}s "))
    };
    CHARGES.into_iter().any(has)
}

/// `None` for a provider's usage report, or its cost report of days on which nothing was billed.
fn amount_column<'t>(
    table: &'t Table,
    is_of_provider: bool,
    notes: &mut Vec<String>,
) -> Result<Option<&'t Column>> {
    let may_be_amount = |column: &&Column| {
        let has = |words: &[&str]| column.name.split('_').any(|word| words.contains(&word));
        let is_money = has(&AMOUNT_WORDS) || !column.currencies.is_empty();
        is_money && !has(&OTHER_WORDS) && !matches!(column.values, Values::Text { doubt: None })
    };
    let likely = Vec::from_iter(table.columns.iter().filter(may_be_amount));
    let in_dollars = Vec::from_iter(likely.iter().filter(|column| column.currencies == ["USD"]));
    let column = match (named(table, &AMOUNTS), &in_dollars[..], &likely[..]) {
        (Some(column), ..) | (None, &[&column], _) | (None, _, &[column]) => column,
        (None, _, []) if is_of_provider => return Ok(None),
        (None, _, []) => return Err(lacks(table, "an amount", "cost_usd")),
        (None, _, [first, second, ..]) => {
            let [first, second] = [first, second].map(|column| printable(&column.name));
            return Err(Error::invalid(format!(
                "both `{first}` and `{second}` could be its amounts; call the right one `cost_usd`"
            )));
        }
    };
    if likely.len() > 1 && !is_of_provider {
        notes.push(format!(
            "the amounts are those of the column `{}`; call another `cost_usd` to take that",
            printable(&column.name)
        ));
    }
    if let Some(other) = other_currency(table, column) {
        return Err(Error::invalid(format!(
            "it has amounts in {}, and runlake's costs are in US dollars; convert them, in a CSV with a column `cost_usd`",
            printable(&other)
        )));
    }
    let is_empty = (0..table.lines.len()).all(|row| text(Some(column), row).is_none());
    match &column.values {
        Values::Figures(_) => Ok(Some(column)),
        _ if is_empty => Ok(Some(column)),
        Values::Text { doubt } => Err(unreadable(column, doubt.as_deref(), "an amount")),
        Values::Dates { .. } => Err(unreadable(column, None, "an amount")),
    }
}

/// Any but dollars that the `amounts` name. The title or a column of currencies may name it too.
fn other_currency(table: &Table, amounts: &Column) -> Option<String> {
    let mut stated = Vec::from_iter(amounts.currencies.iter().map(|code| code.to_string()));
    // A column that was converted stands beside the currency that it was converted from.
    if !amounts.name.split('_').any(|word| word == "usd") {
        let words = table
            .title
            .split(|between: char| between.is_whitespace() || "(),.:".contains(between));
        stated.extend(
            words
                .filter(|word| *word == word.to_uppercase())
                .filter_map(currency_named)
                .map(String::from),
        );
        for column in table
            .columns
            .iter()
            .filter(|column| CURRENCY_WORDS.iter().any(|word| column.name.contains(word)))
        {
            // A unit may also be `tokens`.
            let is_code = |cell: &str| {
                column.name.contains("currency")
                    && cell.len() == 3
                    && cell.bytes().all(|byte| byte.is_ascii_alphabetic())
            };
            let code = |cell: &String| {
                currency_named(cell)
                    .map(String::from)
                    .or(is_code(cell).then(|| cell.to_uppercase()))
            };
            stated.extend(column.cells.iter().filter_map(code));
        }
    }
    stated.into_iter().find(|code| code != "USD")
}
