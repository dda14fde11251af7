//! PostgreSQL's answers from DataFusion.
//!
//! 1. [`syntax`] rewrites the statement. Operators, casts and functions whose meaning differs become
//!    calls of [`functions`], and what would be answered wrongly is refused.
//! 2. [`mend`] changes the plan where the text does not tell enough: which values are JSON, and where the rows of a
//!    function in `FROM` come from.
//! 3. [`coercion`] makes the implicit conversions, such as of a date that is compared with a time.
//! 4. The functions work on one [`Datum`] at a time, and choose their result by the types they get.

mod arithmetic;
mod ast;
mod calendar;
mod calls;
mod cast;
mod coercion;
mod datum;
mod digits;
mod functions;
mod interval;
mod invocation;
mod json;
mod json_order;
mod lateral;
mod names;
mod number_template;
mod numeric;
mod operators;
mod ordered;
mod precedence;
mod row_functions;
mod scope;
mod syntax;
mod text;
mod time_template;
pub(crate) mod types;
mod using;
mod zone;

use std::sync::Arc;

use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::analyzer::function_rewrite::ApplyFunctionRewrites;
use runlake_store::{Error, Result};

pub(crate) use self::ast::expression;
pub(crate) use self::datum::{Column, Datum, plain_type};
pub(crate) use self::interval::Interval;
pub(crate) use self::names::Names;
pub(crate) use self::numeric::Numeric;
pub(crate) use self::syntax::{rewrite, supplement};
pub(crate) use self::text::parse_array;
pub(crate) use self::zone::session_zone;
use crate::error::{OrError, Refused};

/// The functions that stand for `+`, `-`, `*`, `/` and `%`.
pub(crate) const OPERATORS: [&str; 5] = [
    "pg_add",
    "pg_subtract",
    "pg_multiply",
    "pg_divide",
    "pg_modulo",
];

/// The function that passes its argument on, unless that is too large. Every `||` goes through it.
pub(super) const CHECK: &str = "pg_bounded";

pub(super) fn register(state: &mut SessionState) -> Result<()> {
    for function in functions::all() {
        state.register_udf(function).or_error()?;
    }
    state
        .register_function_rewrite(Arc::new(coercion::Unify))
        .or_error()?;
    // This comes after DataFusion's own coercion, whose casts it mends.
    state.add_analyzer_rule(Arc::new(ApplyFunctionRewrites::new(vec![Arc::new(
        coercion::MendCasts,
    )])));
    Ok(())
}

pub(crate) fn mend(plan: LogicalPlan) -> Result<LogicalPlan> {
    json_order::rewrite(plan)
        .and_then(lateral::rewrite)
        .or_error()
}

/// An error with its SQLSTATE.
fn fault(code: &'static str, message: impl std::fmt::Display) -> Error {
    Error::invalid(message).with_source(Refused::With(code))
}

fn unsupported(what: impl std::fmt::Display) -> Error {
    fault("0A000", format!("{what} is not supported"))
}

fn out_of_range(what: &str) -> Error {
    fault("22003", format!("{what} out of range"))
}

fn bad_input(kind: &str, text: &str) -> Error {
    fault(
        "22P02",
        format!(
            "invalid input syntax for type {kind}: \"{}\"",
            runlake_formats::text::clip(text, 80)
        ),
    )
}
