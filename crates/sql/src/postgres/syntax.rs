//! Rewriting a statement's clauses. Its expressions are left to [`super::operators`].

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, DataType, Expr, FunctionArg, FunctionArgExpr, LimitClause, Query, SelectItem,
    SetExpr, SetOperator, SetQuantifier, Statement, TableAliasColumnDef, TableFactor, VisitMut,
    VisitorMut, visit_expressions_mut,
};
use runlake_store::{Error, Result};

use super::ast::{expression, narrow, take};
use super::names::{self, Names, called};
use super::operators::{prepare, replacement};
use super::{calls, fault, precedence, row_functions, scope, unsupported, using};

/// The time that planning takes grows with the square of this.
const MOST_DEPTH: usize = 500;

pub(crate) fn rewrite(statement: &mut Statement) -> Result<Names> {
    let _: ControlFlow<()> = visit_expressions_mut(statement, |expr| {
        precedence::mend(expr);
        ControlFlow::Continue(())
    });
    let mut rewriter = Rewriter::default();
    match statement.visit(&mut rewriter) {
        ControlFlow::Continue(()) => Ok(rewriter.names.unwrap_or_default()),
        ControlFlow::Break(error) => Err(error),
    }
}

/// For a query of the catalog, whose casts and operators are the catalog's own: rewrites only what DataFusion lacks.
pub(crate) fn supplement(statement: &mut Statement) -> Result<()> {
    let walk = visit_expressions_mut(statement, |expr| match expr {
        Expr::Cast {
            data_type: json @ (DataType::JSON | DataType::JSONB),
            ..
        } => {
            *json = DataType::Text;
            ControlFlow::Continue(())
        }
        Expr::Function(function) if !function.name.to_string().eq_ignore_ascii_case("format") => {
            ControlFlow::Continue(())
        }
        Expr::Function(_) | Expr::Like { .. } | Expr::ILike { .. } | Expr::Identifier(_) => {
            replace(expr)
        }
        _ => ControlFlow::Continue(()),
    });
    walk.break_value().map_or(Ok(()), Err)
}

fn flow(result: Result<()>) -> ControlFlow<Error> {
    result.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

#[derive(Default)]
struct Rewriter {
    /// There once the outermost query was seen.
    names: Option<Names>,
    /// For each expression that is open, how deep it lies. `AND` and `OR` do not count.
    depths: Vec<usize>,
}

impl VisitorMut for Rewriter {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let is_outermost = self.names.is_none();
        names::assign(
            query,
            Some(self.names.get_or_insert_default()).filter(|_| is_outermost),
        );
        flow(scope::each(query, row_functions::rewrite))?;
        flow(scope::each(query, using::rewrite))?;
        flow(clauses(query))
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        flow(each_set(&mut query.body, &mut |set| {
            match set {
                SetExpr::Values(values) => values
                    .rows
                    .iter_mut()
                    .flat_map(|row| row.iter_mut())
                    .for_each(narrow),
                SetExpr::Select(select) => {
                    for item in &mut select.projection {
                        if let SelectItem::ExprWithAlias { expr, .. } = item {
                            narrow(expr);
                        }
                    }
                }
                _ => {}
            }
            Ok(())
        }))
    }

    fn post_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Error> {
        flow(source(table))
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        let is_logical = matches!(
            expr,
            Expr::BinaryOp {
                op: BinaryOperator::And | BinaryOperator::Or,
                ..
            }
        );
        let depth = self.depths.last().unwrap_or(&0) + usize::from(!is_logical);
        self.depths.push(depth);
        if depth > MOST_DEPTH {
            return ControlFlow::Break(fault(
                "54001",
                format!("an expression has more than the limit of {MOST_DEPTH} operators in a row"),
            ));
        }
        flow(prepare(expr))
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        self.depths.pop();
        replace(expr)
    }
}

fn each_set(set: &mut SetExpr, visit: &mut impl FnMut(&mut SetExpr) -> Result<()>) -> Result<()> {
    visit(set)?;
    if let SetExpr::SetOperation { left, right, .. } = set {
        each_set(left, visit)?;
        each_set(right, visit)?;
    }
    Ok(())
}

fn clauses(query: &mut Query) -> Result<()> {
    if let Some(fetch) = query.fetch.take() {
        if fetch.with_ties || fetch.percent {
            return Err(unsupported(fetch));
        }
        let offset = match query.limit_clause.take() {
            Some(LimitClause::LimitOffset { offset, .. }) => offset,
            _ => None,
        };
        query.limit_clause = Some(LimitClause::LimitOffset {
            limit: fetch.quantity.or(expression("1")),
            offset,
            limit_by: Vec::new(),
        });
    }
    each_set(&mut query.body, &mut |set| match set {
        SetExpr::SetOperation {
            op: op @ (SetOperator::Except | SetOperator::Intersect),
            set_quantifier: SetQuantifier::All,
            ..
        } => Err(unsupported(format_args!("{op} ALL"))),
        _ => Ok(()),
    })
}

fn source(table: &mut TableFactor) -> Result<()> {
    let (name, arguments, alias) = match table {
        TableFactor::Table {
            sample: Some(_), ..
        }
        | TableFactor::Derived {
            sample: Some(_), ..
        } => return Err(unsupported("TABLESAMPLE")),
        TableFactor::UNNEST {
            alias: Some(alias),
            array_exprs,
            ..
        } if array_exprs.len() == 1 && alias.columns.is_empty() => {
            alias.columns.push(TableAliasColumnDef {
                name: alias.name.clone(),
                data_type: None,
            });
            return Ok(());
        }
        TableFactor::Table {
            name,
            args: Some(arguments),
            alias,
            ..
        } => (name, &mut arguments.args, alias),
        _ => return Ok(()),
    };
    if called(name) != "generate_series" {
        return Ok(());
    }
    for argument in arguments {
        if let FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) = argument {
            *value = calls::with_zone("pg_series", vec![take(value)]);
        }
    }
    if let Some(alias) = alias.as_mut().filter(|alias| alias.columns.is_empty()) {
        alias.columns.push(TableAliasColumnDef {
            name: alias.name.clone(),
            data_type: None,
        });
    }
    Ok(())
}

fn replace(expr: &mut Expr) -> ControlFlow<Error> {
    flow(replacement(expr).map(|new| *expr = new.unwrap_or_else(|| take(expr))))
}
