//! Giving a bare name another meaning within one `SELECT`.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, OrderByKind, Query, Select, SelectItem, SetExpr, VisitMut, VisitorMut,
};
use runlake_store::Result;

use super::ast::take;
use super::names::folded;

/// A `SELECT`, with the `ORDER BY` of its query if that can name its inputs.
pub(super) struct Scope<'q> {
    pub(super) select: &'q mut Select,
    order: Option<&'q mut OrderByKind>,
}

/// Gives `rewrite` each `SELECT` that `query` is made of, and none of its subqueries.
pub(super) fn each(query: &mut Query, rewrite: impl Fn(&mut Scope) -> Result<()>) -> Result<()> {
    let mut order = query.order_by.as_mut().map(|order| &mut order.kind);
    let mut sets = vec![&mut *query.body];
    while let Some(set) = sets.pop() {
        match set {
            SetExpr::SetOperation { left, right, .. } => {
                order = None;
                sets.extend([&mut **left, &mut **right]);
            }
            SetExpr::Select(select) => rewrite(&mut Scope {
                select,
                order: order.take(),
            })?,
            _ => {}
        }
    }
    Ok(())
}

/// Whether a name also has its new meaning in subqueries, whose own tables may have a column that is called so.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    Own,
    Subqueries,
}

impl Scope<'_> {
    /// Puts `value` wherever `name` stands for an input.
    pub(super) fn define(&mut self, name: &Ident, value: &Expr, reach: Reach) {
        let mut replacer = Replacer {
            name: folded(name),
            value,
            reach,
            depth: 0,
        };
        let mut is_output = false;
        for item in &mut self.select.projection {
            if let SelectItem::UnnamedExpr(expr) = item
                && replacer.is_name(expr)
            {
                *item = SelectItem::ExprWithAlias {
                    expr: take(expr),
                    alias: name.clone(),
                };
            }
            is_output |= matches!(item, SelectItem::ExprWithAlias { alias, .. } if folded(alias) == replacer.name);
        }
        let _ = self.select.visit(&mut replacer);
        if let Some(OrderByKind::Expressions(keys)) = &mut self.order {
            for key in keys {
                if !(is_output && replacer.is_name(&key.expr)) {
                    let _ = key.expr.visit(&mut replacer);
                }
            }
        }
    }
}

struct Replacer<'v> {
    name: String,
    value: &'v Expr,
    reach: Reach,
    /// How many subqueries are open.
    depth: usize,
}

impl Replacer<'_> {
    fn is_name(&self, expr: &Expr) -> bool {
        matches!(expr, Expr::Identifier(name) if folded(name) == self.name)
    }
}

impl VisitorMut for Replacer<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if self.is_name(expr) && (self.depth == 0 || self.reach == Reach::Subqueries) {
            *expr = self.value.clone();
        }
        ControlFlow::Continue(())
    }
}
