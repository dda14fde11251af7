//! Mending where the parser binds an operator otherwise than PostgreSQL does.

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, UnaryOperator};

use super::ast::take;

/// `expr` is one whose parts are mended already.
pub(super) fn mend(expr: &mut Expr) {
    use BinaryOperator::{And, Custom, Or, PGExp};
    // `->>-1` is read as one operator.
    if let Expr::BinaryOp { op, right, .. } = expr
        && let Custom(name) = op
        && ["->-", "->>-"].contains(&&**name)
    {
        *op = if name == "->-" {
            BinaryOperator::Arrow
        } else {
            BinaryOperator::LongArrow
        };
        **right = Expr::UnaryOp {
            op: UnaryOperator::Minus,
            expr: take(right).into(),
        };
    }
    // `IS DISTINCT FROM` takes all that follows it, and hands the surplus on to the operators around it.
    let (last, looser): (&mut Expr, &[BinaryOperator]) = match expr {
        Expr::IsDistinctFrom(_, last)
        | Expr::IsNotDistinctFrom(_, last)
        | Expr::UnaryOp {
            op: UnaryOperator::Not,
            expr: last,
        } => (last, &[And, Or]),
        Expr::BinaryOp { op: And, right, .. } => (right, &[Or]),
        Expr::UnaryOp {
            op: UnaryOperator::Minus,
            expr: last,
        } => (last, &[PGExp]),
        _ => return,
    };
    let Expr::BinaryOp { left, op, right } = last else {
        return;
    };
    if looser.contains(op) {
        let op = op.clone();
        let right = take(right).into();
        *last = take(left);
        mend(expr);
        *expr = Expr::BinaryOp {
            left: take(expr).into(),
            op,
            right,
        };
    }
}
