//! What clients ask the catalog about, and a store never has: indexes, constraints, enums, domains,
//! defaults and comments.
//!
//! Those parts of a catalog query use functions and types that DataFusion lacks. Their answer is
//! known without running them, so they are replaced by it.

use std::convert::Infallible;
use std::ops::ControlFlow;
use std::sync::LazyLock;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, GroupByExpr, Ident, JoinOperator, Query, Select, SelectItem, SetExpr,
    SetOperator, Statement, TableFactor, VisitMut, VisitorMut, visit_expressions_mut,
};

use crate::postgres::expression;
use crate::postgres::types::TYPES;

const EMPTY_TABLES: [&str; 3] = ["pg_index", "pg_constraint", "pg_enum"];
const EMPTY_CONDITIONS: [&str; 3] = ["typtype = 'e'", "typtype = 'd'", "relkind = 'm'"];
/// Functions and columns whose value is always the same.
const CONSTANTS: [(&str, &str); 12] = [
    ("pg_get_indexdef", "NULL::text"),
    ("pg_type_is_visible", "true"),
    ("pg_collation_is_visible", "true"),
    ("pg_function_is_visible", "true"),
    ("to_regtype", "NULL::int"),
    ("obj_description", "NULL::text"),
    ("col_description", "NULL::text"),
    ("pg_get_viewdef", "NULL::text"),
    ("pg_get_serial_sequence", "NULL::text"),
    ("pg_size_pretty", "NULL::text"),
    // Clients only use it on privileges and options.
    ("array_to_string", "''"),
    ("reloptions", "NULL::text"),
];

pub(super) fn leave_out(statement: &mut Statement) {
    let ControlFlow::Continue(()) = statement.visit(&mut Absent);
}

/// Answers what `statement`, whose text is `sql`, asks about the search path and about the pages of a table.
/// There is one schema, and DuckDB is told that a table has one page.
pub(super) fn settle_places(statement: &mut Statement, sql: &str) {
    if !sql.contains("search_path") && !sql.contains("ctid") {
        return;
    }
    let _: ControlFlow<()> = visit_expressions_mut(statement, |expr| {
        let known = match &*expr {
            Expr::InSubquery {
                expr,
                subquery,
                negated: false,
            } if subquery
                .to_string()
                .contains("current_setting('search_path')") =>
            {
                expression(&format!("{expr} = 'public'"))
            }
            Expr::Between {
                expr,
                low,
                negated: false,
                ..
            } if last_name(expr) == Some("ctid") => {
                expression(&low.to_string().contains("(0,0)").to_string())
            }
            _ => None,
        };
        if let Some(known) = known {
            *expr = known;
        }
        ControlFlow::Continue(())
    });
}

/// What stands for asyncpg's recursive query for the types that it does not know, all of which are arrays here.
pub(super) fn type_lookup(sql: &str) -> Option<&'static str> {
    static ARRAYS: LazyLock<String> = LazyLock::new(|| {
        let rows = TYPES.iter().map(|(item, array, _)| {
            format!(
                "({}, '{}', {}, '{}')",
                array.oid(),
                array.name(),
                item.oid(),
                item.name()
            )
        });
        format!(
            "SELECT oid, 'pg_catalog' AS ns, name, 'b' AS kind, NULL AS basetype, elemtype, ',' AS elemdelim, NULL AS range_subtype, \
             NULL AS attrtypoids, NULL AS attrnames, 0 AS depth, NULL AS basetype_name, elemtype_name, NULL AS range_subtype_name \
             FROM (VALUES {}) AS arrays (oid, name, elemtype, elemtype_name) WHERE oid = ANY($1)",
            rows.collect::<Vec<_>>().join(", ")
        )
    });
    sql.starts_with("WITH RECURSIVE typeinfo_tree(")
        .then(|| ARRAYS.as_str())
}

/// The catalog has a type's functions by name, where PostgreSQL has their OIDs.
fn by_function_name(expr: &Expr) -> Option<Expr> {
    let Expr::BinaryOp {
        left,
        op: op @ (BinaryOperator::Eq | BinaryOperator::NotEq),
        right,
    } = expr
    else {
        return None;
    };
    let is_function = |side: &Expr| {
        last_name(side)
            .is_some_and(|name| ["typreceive", "typsend", "typinput", "typoutput"].contains(&name))
    };
    let (function, other) = if is_function(left) {
        (left, right)
    } else {
        (right, left)
    };
    let other = match other.to_string() {
        _ if !is_function(function) => return None,
        none if none == "0" => "'-'".into(),
        column => format!("{}.proname", column.strip_suffix(".oid")?),
    };
    expression(&format!("{function} {op} {other}"))
}

struct Absent;

impl VisitorMut for Absent {
    type Break = Infallible;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        if let SetExpr::SetOperation {
            op: SetOperator::Union,
            left,
            right,
            ..
        } = &mut *query.body
            && right.as_select().is_some_and(has_no_rows)
        {
            *query.body = SetExpr::clone(left);
        }
        let SetExpr::Select(select) = &mut *query.body else {
            return ControlFlow::Continue(());
        };
        let is_empty = has_no_rows(select);
        for item in &mut select.projection {
            let (SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }) = item
            else {
                continue;
            };
            let known = if is_empty {
                expression("NULL::text")
            } else {
                constant(expr)
            };
            // What a `CASE` looks up in a subquery is a column's default, identity or collation.
            if matches!(expr, Expr::Case { .. }) {
                visit_expressions_mut(expr, |inner| {
                    if let (Expr::Subquery(_), Some(null)) = (&inner, expression("NULL")) {
                        *inner = null;
                    }
                    ControlFlow::Continue(())
                })?;
            }
            if let Some(expr) = known {
                let alias = match item {
                    SelectItem::ExprWithAlias { alias, .. } => alias.clone(),
                    SelectItem::UnnamedExpr(old) => {
                        Ident::with_quote('"', last_name(old).unwrap_or("?column?"))
                    }
                    _ => continue,
                };
                *item = SelectItem::ExprWithAlias { expr, alias };
            }
        }
        if is_empty {
            select.from = Vec::new();
            select.selection = expression("false");
            select.having = None;
            select.group_by = GroupByExpr::Expressions(Vec::new(), Vec::new());
            query.order_by = None;
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        if let Some(value) = constant(expr).or_else(|| by_function_name(expr)) {
            *expr = value;
        }
        ControlFlow::Continue(())
    }
}

/// The name of a column or function, without what qualifies it.
fn last_name(expr: &Expr) -> Option<&str> {
    let name = match expr {
        Expr::Identifier(name) => name,
        Expr::CompoundIdentifier(names) => names.last()?,
        Expr::Function(function) => function.name.0.last()?.as_ident()?,
        _ => return None,
    };
    Some(&name.value)
}

fn constant(expr: &Expr) -> Option<Expr> {
    let name = last_name(expr)?;
    expression(
        CONSTANTS
            .iter()
            .find(|known| known.0.eq_ignore_ascii_case(name))?
            .1,
    )
}

fn has_no_rows(select: &Select) -> bool {
    let is_empty = |table: &TableFactor| match table {
        TableFactor::Table { name, .. } => EMPTY_TABLES
            .iter()
            .any(|empty| name.to_string().trim_end_matches('"').ends_with(empty)),
        TableFactor::Derived { subquery, .. } => subquery.body.as_select().is_some_and(has_no_rows),
        _ => false,
    };
    let mut required = select.from.iter().flat_map(|from| {
        let inner = from.joins.iter().filter(|join| {
            matches!(
                join.join_operator,
                JoinOperator::Join(_) | JoinOperator::Inner(_)
            )
        });
        inner.map(|join| &join.relation).chain([&from.relation])
    });
    let condition = select
        .selection
        .as_ref()
        .map(|condition| condition.to_string().replace(['(', ')', '"'], ""))
        .unwrap_or_default();
    let never_holds = |part: &str| EMPTY_CONDITIONS.iter().any(|empty| part.ends_with(empty));
    // A count has a row even when there is nothing to count.
    let is_count = |item: &SelectItem| item.to_string().to_lowercase().starts_with("count(");
    (required.any(is_empty)
        || (!condition.contains(" OR ") && condition.split(" AND ").any(never_holds)))
        && !select
            .projection
            .iter()
            .any(|item| is_count(item) || item.to_string().ends_with('*'))
}
