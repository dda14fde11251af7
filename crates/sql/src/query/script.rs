//! A text of several statements, and the one setting that `sql` takes.

use datafusion::sql::sqlparser::ast::{Expr, Set, Statement};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, Tokenizer};
use runlake_store::Result;

use super::Engine;
use crate::postgres::session_zone;

/// The statements of `sql`, without those that are empty. Text that cannot be read is left to the parser, whole.
pub(crate) fn statements(sql: &str) -> Vec<&str> {
    let Ok(tokens) = Tokenizer::new(&PostgreSqlDialect {}, sql).tokenize_with_location() else {
        return vec![sql];
    };
    let mut characters = sql.char_indices();
    let mut place = Location::new(1, 1);
    let mut statements = Vec::new();
    let mut start = 0;
    let mut is_empty = true;
    for token in tokens {
        if token.token != Token::SemiColon {
            is_empty &= matches!(token.token, Token::Whitespace(_));
            continue;
        }
        for (offset, character) in characters.by_ref() {
            let is_it = place == token.span.start;
            place = if character == '\n' {
                Location::new(place.line + 1, 1)
            } else {
                Location::new(place.line, place.column + 1)
            };
            if is_it {
                statements.extend((!is_empty).then(|| &sql[start..offset]));
                start = offset + 1;
                break;
            }
        }
        is_empty = true;
    }
    statements.extend((!is_empty).then(|| &sql[start..]));
    statements
}

/// The name and value of a `SET`. No value stands for the default.
pub(crate) fn setting(set: &Set) -> Option<(String, Option<String>)> {
    let plain = |value: &Expr| match value {
        Expr::Value(value) => value
            .value
            .clone()
            .into_string()
            .or_else(|| Some(value.to_string())),
        Expr::Identifier(word) if word.quote_style.is_some() => Some(word.value.clone()),
        other => Some(other.to_string())
            .filter(|word| !["default", "local"].contains(&&*word.to_lowercase())),
    };
    Some(match set {
        Set::SingleAssignment {
            variable, values, ..
        } => {
            let values: Option<Vec<_>> = values.iter().map(plain).collect();
            (
                variable.to_string().to_lowercase(),
                values.map(|values| values.join(", ")),
            )
        }
        Set::SetTimeZone { value, .. } => ("timezone".into(), plain(value)),
        Set::SetNames { charset_name, .. } => {
            ("client_encoding".into(), Some(charset_name.value.clone()))
        }
        _ => return None,
    })
}

impl Engine {
    /// Takes the `SET TIME ZONE` statements that `sql` begins with. Returns what follows them, if anything does.
    pub fn take_settings<'s>(&mut self, sql: &'s str) -> Result<Option<&'s str>> {
        let mut rest = Some(sql);
        let all = statements(sql);
        for (statement, next) in all.iter().zip(1..) {
            let is_set = statement.len() < 1_000 && statement.to_lowercase().contains("set");
            let parsed = is_set
                .then(|| Parser::parse_sql(&PostgreSqlDialect {}, statement).ok())
                .flatten();
            let Some([Statement::Set(set)]) = parsed.as_deref() else {
                break;
            };
            let Some((_, zone)) = setting(set).filter(|(name, _)| name == "timezone") else {
                break;
            };
            self.time_zone = session_zone(zone.as_deref().unwrap_or("UTC"))?;
            rest = all
                .get(next)
                .map(|next| &sql[next.as_ptr() as usize - sql.as_ptr() as usize..]);
        }
        Ok(rest)
    }
}
