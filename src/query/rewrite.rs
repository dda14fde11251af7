//! PostgreSQL that DataFusion refuses, rewritten to what it takes with the same meaning.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, Ident, Query, SelectItem, Statement, VisitMut, VisitorMut};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::Parser;

pub(super) fn rewrite(statement: &mut Statement) {
    let ControlFlow::Continue(()) = statement.visit(&mut Rewriter);
}

pub(crate) fn expression(sql: &str) -> Option<Expr> {
    Parser::new(&PostgreSqlDialect {}).try_with_sql(sql).ok()?.parse_expr().ok()
}

struct Rewriter;

impl VisitorMut for Rewriter {
    type Break = Infallible;

    /// Numbers the columns that would have the name of an earlier one.
    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        if let datafusion::sql::sqlparser::ast::SetExpr::Select(select) = &mut *query.body {
            let mut seen = foldhash::HashMap::<String, usize>::default();
            for item in &mut select.projection {
                let Some(name) = name(item) else { continue };
                let count = *seen.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
                if let (SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }, 2..) = (&*item, count) {
                    let alias = Ident::with_quote('"', format!("{name}_{count}"));
                    *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias };
                }
            }
        }
        ControlFlow::Continue(())
    }

    /// Turns a pattern with an `ESCAPE` character of its own into one with backslashes.
    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        if let Expr::Like { pattern, escape_char, .. } | Expr::ILike { pattern, escape_char, .. } = expr
            && let Some(escape) = escape_char.clone().and_then(|escape| escape.into_string())
            && let Ok(escape) = escape.parse::<char>().map(u32::from)
            && let Some(plain) =
                expression(&format!(r"regexp_replace({pattern}, '\x{{{escape:x}}}(.)|(\\)', '\$1$2', 'g')"))
        {
            (**pattern, *escape_char) = (plain, None);
        }
        ControlFlow::Continue(())
    }
}

/// A subquery is named after its own column.
fn name(item: &SelectItem) -> Option<String> {
    match item {
        SelectItem::UnnamedExpr(Expr::Subquery(query)) => name(query.body.as_select()?.projection.first()?),
        SelectItem::UnnamedExpr(expr) => Some(expr.to_string()),
        SelectItem::ExprWithAlias { alias, .. } => Some(alias.value.clone()),
        _ => None,
    }
}
