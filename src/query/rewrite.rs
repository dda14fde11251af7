//! PostgreSQL that DataFusion refuses, rewritten to what it takes with the same meaning.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    DataType, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, Select,
    SelectItem, Statement, Value, VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::Parser;

pub(super) fn rewrite(statement: &mut Statement) {
    let ControlFlow::Continue(()) = statement.visit(&mut Rewriter);
}

pub(crate) fn expression(sql: &str) -> Option<Expr> {
    Parser::new(&PostgreSqlDialect {})
        .try_with_sql(sql)
        .ok()?
        .parse_expr()
        .ok()
}

struct Rewriter;

impl VisitorMut for Rewriter {
    type Break = Infallible;

    /// Numbers the columns that would have the name of an earlier one.
    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
        let mut seen = foldhash::HashMap::<String, usize>::default();
        for item in &mut select.projection {
            let Some(name) = name(item) else { continue };
            let count = *seen
                .entry(name.clone())
                .and_modify(|count| *count += 1)
                .or_insert(1);
            if let (SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }, 2..) =
                (&*item, count)
            {
                let alias = Ident::with_quote('"', format!("{name}_{count}"));
                *item = SelectItem::ExprWithAlias {
                    expr: expr.clone(),
                    alias,
                };
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        match expr {
            // JSON is text here.
            Expr::Cast {
                data_type: data_type @ (DataType::JSON | DataType::JSONB),
                ..
            } => *data_type = DataType::Text,
            Expr::Like {
                pattern,
                escape_char,
                ..
            }
            | Expr::ILike {
                pattern,
                escape_char,
                ..
            } => {
                if let Some(plain) = escape_char
                    .clone()
                    .and_then(|escape| with_backslashes(pattern, &escape.into_string()?))
                {
                    **pattern = plain;
                    *escape_char = None;
                }
            }
            Expr::Function(Function {
                name,
                args: FunctionArguments::List(list),
                ..
            }) => {
                if ["to_char", "to_date", "to_timestamp"]
                    .contains(&&*name.to_string().to_lowercase())
                    && let [
                        _,
                        FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Value(template))),
                    ] = &mut list.args[..]
                    && let Value::SingleQuotedString(template) = &mut template.value
                    && !template.contains('%')
                {
                    *template = strftime(template);
                }
            }
            Expr::Identifier(_) | Expr::Function(_)
                if ["current_user", "session_user"]
                    .contains(&&*expr.to_string().to_lowercase()) =>
            {
                *expr = Expr::value(Value::SingleQuotedString(super::CATALOG.into()));
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

/// A `LIKE` pattern whose escape character is a backslash in place of `escape`.
fn with_backslashes(pattern: &Expr, escape: &str) -> Option<Expr> {
    let escape = u32::from(escape.parse::<char>().ok()?);
    expression(&format!(
        r"regexp_replace({pattern}, '\x{{{escape:x}}}(.)|(\\)', '\$1$2', 'g')"
    ))
}

/// One of PostgreSQL's time templates as `strftime` writes it.
fn strftime(mut template: &str) -> String {
    const FIELDS: &str = "IYYY %G YYYY %Y YY %y MONTH %B MON %b MM %m IW %V DAY %A DY %a DDD %j DD %d \
        HH24 %H HH12 %I HH %I MI %M SS %S MS %3f US %6f AM %p PM %p TZH:TZM %:z OF %:z";
    let fields: Vec<&str> = FIELDS.split(' ').collect();
    let mut out = String::new();
    let mut quoted = false;
    while let Some(first) = template.chars().next() {
        let starts = |field: &&[&str]| {
            template
                .get(..field[0].len())
                .is_some_and(|start| start.eq_ignore_ascii_case(field[0]))
        };
        let field = fields.chunks(2).find(starts).filter(|_| !quoted);
        match field {
            Some(field) => out += field[1],
            None if first == '"' => quoted = !quoted,
            None => out.push(first),
        }
        template = &template[field.map_or(first.len_utf8(), |field| field[0].len())..];
    }
    out
}

/// A subquery is named after its own column.
fn name(item: &SelectItem) -> Option<String> {
    match item {
        SelectItem::UnnamedExpr(Expr::Subquery(query)) => {
            name(query.body.as_select()?.projection.first()?)
        }
        SelectItem::UnnamedExpr(expr) => Some(expr.to_string()),
        SelectItem::ExprWithAlias { alias, .. } => Some(alias.value.clone()),
        _ => None,
    }
}
