//! Making and inspecting the expressions of a parsed statement.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CastKind, DataType, Expr, UnaryOperator, Value, visit_expressions_mut,
};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::Parser;
use runlake_store::{Error, Result};

pub(crate) fn expression(sql: &str) -> Option<Expr> {
    Parser::new(&PostgreSqlDialect {})
        .try_with_sql(sql)
        .ok()?
        .parse_expr()
        .ok()
}

/// The expression `sql`, in which `$1`, `$2` and so on stand for `arguments`. It is not rewritten further.
pub(super) fn template(sql: &str, arguments: &[Expr]) -> Result<Expr> {
    let mut expr =
        expression(sql).ok_or_else(|| Error::internal(format!("`{sql}` is no expression")))?;
    let _: ControlFlow<()> = visit_expressions_mut(&mut expr, |inner| {
        if let Expr::Value(value) = inner
            && let Value::Placeholder(name) = &value.value
            && let Some(argument) = name[1..]
                .parse()
                .ok()
                .and_then(|number: usize| arguments.get(number - 1))
        {
            *inner = argument.clone();
        }
        ControlFlow::Continue(())
    });
    Ok(expr)
}

pub(super) fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::value(Value::Null))
}

pub(super) fn quoted(text: impl Into<String>) -> Expr {
    Expr::value(Value::SingleQuotedString(text.into()))
}

pub(super) fn bare(expr: &Expr) -> &Expr {
    if let Expr::Nested(inner) = expr {
        bare(inner)
    } else {
        expr
    }
}

/// The text of a quoted literal.
pub(super) fn text(expr: &Expr) -> Option<String> {
    let Expr::Value(value) = bare(expr) else {
        return None;
    };
    value.value.clone().into_string()
}

pub(super) fn integer(expr: &Expr) -> Option<i32> {
    match bare(expr) {
        Expr::Value(value) if let Value::Number(digits, _) = &value.value => digits.parse().ok(),
        Expr::UnaryOp {
            op: UnaryOperator::Minus,
            expr,
        } => integer(expr)?.checked_neg(),
        _ => None,
    }
}

pub(super) fn native_cast(expr: Expr, data_type: DataType) -> Expr {
    Expr::Cast {
        kind: CastKind::Cast,
        expr: expr.into(),
        data_type,
        array: false,
        format: None,
    }
}

/// A null that shows a function a type.
pub(super) fn null_of(data_type: DataType) -> Expr {
    native_cast(Expr::value(Value::Null), data_type)
}

/// Makes a small literal an `integer`, as it is in PostgreSQL. The sum of such is divided without a fraction.
pub(super) fn narrow(expr: &mut Expr) {
    if integer(expr).is_some() {
        *expr = native_cast(take(expr), DataType::Int(None));
    }
}

pub(super) fn is_json(expr: &Expr) -> bool {
    matches!(
        bare(expr),
        Expr::Cast {
            data_type: DataType::JSON | DataType::JSONB,
            ..
        } | Expr::BinaryOp {
            op: BinaryOperator::Arrow | BinaryOperator::HashArrow,
            ..
        }
    )
}
