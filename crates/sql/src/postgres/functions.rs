//! The functions that rewritten statements call. Workers know them by these names.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use arrow::datatypes::DataType::*;
use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{Result as EngineResult, ScalarValue};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use runlake_store::Result;

use super::arithmetic::Operator::*;
use super::arithmetic::{
    absolute, is_length, is_moment, of_floats, rounded, rounded_type, width_bucket,
};
use super::cast::cast;
use super::datum::{self, DURATION, INTERVAL, TIMESTAMP, zone_of};
use super::invocation::{Call, instant_unless_timestamp};
use super::json::{self, with_json};
use super::numeric::{OPEN_PLACES, Rounding};
use super::types::sql_name;
use super::{
    Column, Datum, Numeric, calendar, fault, number_template, ordered, plain_type, time_template,
    unsupported,
};
use crate::error::to_engine;

type Returns = fn(&[DataType]) -> Option<DataType>;
type Run = for<'a> fn(&[Datum<'a>], &Call) -> Result<Datum<'a>>;

struct Function {
    name: &'static str,
    /// `None` for arguments that it does not take. `run` can rely on their number.
    returns: Returns,
    /// Gets no null: that makes the result null. Its result is cast to the type that `returns` gave.
    /// Without it, the function is that cast of its first argument.
    run: Option<Run>,
    /// Its last argument is a null that only shows a type: the one that is wanted, or `timestamptz` for the zone.
    shows_type: bool,
}

const fn plain(name: &'static str, returns: Returns, run: Run) -> Function {
    Function {
        name,
        returns,
        run: Some(run),
        shows_type: false,
    }
}

const fn typed(name: &'static str, returns: Returns, run: Run) -> Function {
    Function {
        name,
        returns,
        run: Some(run),
        shows_type: true,
    }
}

const fn conversion(name: &'static str, returns: Returns) -> Function {
    Function {
        name,
        returns,
        run: None,
        shows_type: false,
    }
}

fn last(types: &[DataType]) -> Option<DataType> {
    types.last().cloned()
}

fn is_number(data_type: &DataType) -> bool {
    data_type.is_numeric() || data_type.is_null()
}

fn floats<const COUNT: usize>(types: &[DataType]) -> Option<DataType> {
    (types.len() == COUNT && types.iter().all(is_number)).then_some(Float64)
}

fn texts<const COUNT: usize>(types: &[DataType], result: DataType) -> Option<DataType> {
    (types.len() == COUNT && matches!(types[0], Utf8View | Null)).then_some(result)
}

fn text_list() -> DataType {
    DataType::new_list(Utf8View, true)
}

fn of_list(types: &[DataType], item: DataType) -> Option<DataType> {
    matches!(types, [List(_)]).then(|| DataType::new_list(item, true))
}

#[rustfmt::skip]
static FUNCTIONS: &[Function] = &[
    plain("pg_add", |types| Add.returns(types), |values, call| Add.apply(values, call)),
    plain("pg_subtract", |types| Subtract.returns(types), |values, call| Subtract.apply(values, call)),
    plain("pg_multiply", |types| Multiply.returns(types), |values, call| Multiply.apply(values, call)),
    plain("pg_divide", |types| Divide.returns(types), |values, call| Divide.apply(values, call)),
    plain("pg_modulo", |types| Modulo.returns(types), |values, call| Modulo.apply(values, call)),
    conversion("pg_cast", |types| if types.len() == 2 { last(types) } else { None }),
    conversion("pg_numeric", numeric_type),
    conversion("pg_summand", summand_type),
    conversion("pg_total", last),
    conversion("pg_series", series_type),
    typed("pg_round", |types| rounded_type(without_null(types)), |values, _| rounded(values, Rounding::Nearest)),
    typed("pg_trunc", |types| rounded_type(without_null(types)), |values, _| rounded(values, Rounding::TowardsZero)),
    plain("pg_floor", rounded_type, |values, _| rounded(values, Rounding::Down)),
    plain("pg_ceil", rounded_type, |values, _| rounded(values, Rounding::Up)),
    plain("pg_power", floats::<2>, |values, _| of_floats("power", values, |x| x[0].powf(x[1]))),
    plain("pg_sqrt", floats::<1>, |values, _| of_floats("sqrt", values, |x| x[0].sqrt())),
    plain("pg_ln", floats::<1>, |values, _| of_floats("ln", values, |x| x[0].ln())),
    plain("pg_log", floats::<2>, |values, _| of_floats("log", values, |x| x[1].log10() / x[0].log10())),
    // DataFusion's own fail in ORDER BY, where they cannot tell the range of an argument that is computed.
    plain("abs", |types| types.first().filter(|own| types.len() == 1 && is_number(own)).cloned(), absolute),
    plain("acos", floats::<1>, |values, _| of_floats("acos", values, |x| x[0].acos())),
    plain("acosh", floats::<1>, |values, _| of_floats("acosh", values, |x| x[0].acosh())),
    plain("asin", floats::<1>, |values, _| of_floats("asin", values, |x| x[0].asin())),
    plain("atanh", floats::<1>, |values, _| of_floats("atanh", values, |x| x[0].atanh())),
    plain("cosh", floats::<1>, |values, _| of_floats("cosh", values, |x| x[0].cosh())),
    plain("log2", floats::<1>, |values, _| of_floats("log2", values, |x| x[0].log2())),
    plain("width_bucket", |types| floats::<4>(types).map(|_| Int32), width_bucket),
    plain("pg_percentile_cont", ordered::between_type, ordered::percentile_cont),
    plain("pg_percentile_disc", ordered::item_type, ordered::percentile_disc),
    plain("pg_mode", ordered::item_type, ordered::mode),
    typed("pg_extract", extract_type, calendar::extract),
    typed("pg_date_trunc", |types| moment_type(types, 3..=4), calendar::date_trunc),
    typed("pg_date_bin", |types| moment_type(types, 3..=4), calendar::date_bin),
    typed("pg_timezone", timezone_type, calendar::timezone),
    plain("pg_age", |types| (types.len() == 2 && types.iter().all(is_moment)).then_some(INTERVAL), calendar::age),
    typed("pg_to_timestamp", |types| if (2..=3).contains(&types.len()) { last(types) } else { None }, calendar::to_timestamp),
    typed("pg_to_char", |types| (types.len() == 3).then_some(Utf8View), to_char),
    plain("pg_format", |types| (!types.is_empty()).then_some(Utf8View), format),
    plain("pg_json_step", |types| texts::<2>(types, Utf8View), |values, _| with_json(values, |json| json::step(json, &values[1], false))),
    plain("pg_json_path", |types| texts::<2>(types, Utf8View), |values, _| with_json(values, |json| json::step(json, &values[1], true))),
    plain("pg_json_text", |types| texts::<1>(types, Utf8View), |values, _| with_json(values, json::as_text)),
    plain("pg_json_has", |types| texts::<2>(types, Boolean), |values, _| with_json(values, |json| json::has(json, &values[1]))),
    plain("pg_json_contains", |types| texts::<2>(types, Boolean), |values, _| json::first_contains(values)),
    plain("pg_json_typeof", |types| texts::<1>(types, Utf8View), |values, _| with_json(values, json::kind)),
    plain("pg_json_items", |types| texts::<1>(types, text_list()), |values, _| with_json(values, json::items)),
    plain("pg_json_keys", |types| texts::<2>(types, text_list()), |values, _| json::of_members(values, |name, _| name)),
    plain("pg_json_values", |types| texts::<2>(types, text_list()), |values, _| json::of_members(values, |_, value| value.raw())),
    plain("pg_json_texts", |types| of_list(types, Utf8View), |values, _| json::as_texts(values)),
    plain("pg_ordinals", |types| of_list(types, Int64), |values, _| json::ordinals(values)),
    plain("pg_json_key", |types| texts::<1>(types, Utf8View), |values, _| json::order_key(values)),
    conversion("pg_json", |types| (types.len() == 1).then_some(Utf8View)),
    plain("pg_json_array_length", |types| texts::<1>(types, Int32), |values, _| with_json(values, json::length)),
];

fn numeric_type(types: &[DataType]) -> Option<DataType> {
    match types {
        [exact @ Decimal128(..)] => Some(exact.clone()),
        [whole] if whole.is_integer() => Some(Decimal128(38, 0)),
        [_] => Some(Decimal128(38, OPEN_PLACES)),
        _ => None,
    }
}

/// What `sum` adds up. Only a sum of `bigint` is `numeric`, and none may overflow unnoticed.
fn summand_type(types: &[DataType]) -> Option<DataType> {
    match types {
        [Int16 | Int32 | Null] => Some(Int64),
        [Int64] => Some(Decimal128(38, 0)),
        [Decimal128(20.., places)] if *places > 9 => Some(Decimal256(76, *places)),
        [length] if is_length(length) => Some(DURATION),
        [number] if number.is_numeric() => Some(number.clone()),
        _ => None,
    }
}

/// What `generate_series` takes.
fn series_type(types: &[DataType]) -> Option<DataType> {
    match types {
        [own, _] if is_moment(own) => Some(Timestamp(
            TimeUnit::Nanosecond,
            match instant_unless_timestamp(own, types) {
                Timestamp(_, zone) => zone,
                _ => None,
            },
        )),
        [whole, _] if whole.is_integer() || whole.is_null() => Some(Int64),
        [Utf8View | DataType::Interval(_) | Duration(_), _] => Some(INTERVAL),
        _ => None,
    }
}

/// `round(x)` shows no type.
fn without_null(types: &[DataType]) -> &[DataType] {
    if types.len() == 2 { &types[..1] } else { types }
}

fn extract_type(types: &[DataType]) -> Option<DataType> {
    let [_, value, wanted] = types else {
        return None;
    };
    (value.is_temporal() || value.is_null()).then(|| wanted.clone())
}

/// The type of a function whose second argument is a time, and which gives another.
fn moment_type(types: &[DataType], counts: std::ops::RangeInclusive<usize>) -> Option<DataType> {
    if !counts.contains(&types.len()) {
        return None;
    }
    let value = types.get(1)?;
    Some(if is_length(value) {
        value.clone()
    } else {
        instant_unless_timestamp(value, types)
    })
}

fn timezone_type(types: &[DataType]) -> Option<DataType> {
    let [_, value, instant] = types else {
        return None;
    };
    Some(if *value == TIMESTAMP {
        instant.clone()
    } else {
        TIMESTAMP
    })
}

fn to_char<'a>(values: &[Datum<'a>], call: &Call) -> Result<Datum<'a>> {
    let template = values[1].to_string();
    let text = match &values[0] {
        number if let Some(exact) = number.to_exact() => number_template::format(exact, &template)?,
        number if let Some(float) = number.to_float() => {
            number_template::format(Numeric::from_float(float)?, &template)?
        }
        length @ (Datum::Interval(_) | Datum::Time(_)) => time_template::format(length, &template)?,
        moment => time_template::format(
            &cast(moment.clone(), &call.instant_unless_timestamp(0), call.zone)?,
            &template,
        )?,
    };
    Ok(Datum::Text(text.into()))
}

/// Its arguments after the template come in lists of one, so that a null reaches it.
fn format<'a>(values: &[Datum<'a>], _: &Call) -> Result<Datum<'a>> {
    let template = values[0].to_string();
    let mut arguments = values[1..].iter().filter_map(|one| one.items().first());
    let mut characters = template.chars();
    let mut out = String::new();
    while let Some(character) = characters.next() {
        let conversion = if character == '%' {
            characters.next()
        } else {
            None
        };
        let mut next = || {
            arguments
                .next()
                .ok_or_else(|| fault("22023", "too few arguments for format()"))
        };
        match conversion {
            None | Some('%') => out.push(character),
            Some('s') => out += &next()?.to_string(),
            Some('L') => match next()? {
                Datum::Null => out += "NULL",
                value => out += &format!("'{}'", value.to_string().replace('\'', "''")),
            },
            Some('I') => match next()?.to_string() {
                name if name
                    .bytes()
                    .all(|byte| byte.is_ascii_lowercase() || byte == b'_') =>
                {
                    out += &name
                }
                name => out += &format!("\"{}\"", name.replace('"', "\"\"")),
            },
            Some(other) => return Err(unsupported(format_args!("%{other} in format()"))),
        }
    }
    Ok(Datum::Text(out.into()))
}

pub(super) fn all() -> impl Iterator<Item = Arc<ScalarUDF>> {
    static ALL: LazyLock<Vec<Arc<ScalarUDF>>> = LazyLock::new(|| {
        FUNCTIONS
            .iter()
            .map(|function| Arc::new(Registered(function).into()))
            .collect()
    });
    ALL.iter().cloned()
}

pub(super) fn named(name: &str) -> EngineResult<Arc<ScalarUDF>> {
    let missing = || {
        to_engine(runlake_store::Error::internal(format!(
            "there is no function {name}"
        )))
    };
    all()
        .find(|function| function.name() == name)
        .ok_or_else(missing)
}

/// `value`, cast to `to`.
pub(super) fn cast_to(value: Expr, to: &DataType) -> EngineResult<Expr> {
    let shown = Expr::Literal(ScalarValue::try_from(to)?, None);
    Ok(named("pg_cast")?.call(vec![value, shown]))
}

struct Registered(&'static Function);

impl std::fmt::Debug for Registered {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.0.name)
    }
}

impl PartialEq for Registered {
    fn eq(&self, other: &Self) -> bool {
        self.0.name == other.0.name
    }
}

impl Eq for Registered {}

impl Hash for Registered {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.name.hash(state);
    }
}

impl Registered {
    fn evaluate(&self, arguments: &ScalarFunctionArgs) -> Result<ColumnarValue> {
        let Function {
            run, shows_type, ..
        } = self.0;
        let returns = arguments.return_type();
        let types: Vec<DataType> = arguments
            .args
            .iter()
            .map(|value| plain_type(&value.data_type()))
            .collect();
        let zoned = types
            .iter()
            .rev()
            .find(|own| matches!(own, Timestamp(_, Some(_))));
        let zone = zoned
            .map(zone_of)
            .transpose()?
            .flatten()
            .map_or_else(|| "+00:00".parse(), Ok)?;
        let call = Call {
            types: &types,
            returns,
            zone,
        };

        let count = if run.is_some() {
            types.len() - usize::from(*shows_type)
        } else {
            1
        };
        let mut columns = Vec::new();
        for value in &arguments.args[..count] {
            let is_constant = matches!(value, ColumnarValue::Scalar(_));
            let array = value.to_array(if is_constant {
                1
            } else {
                arguments.number_rows
            });
            columns.push((
                Column::new(&array.map_err(crate::error::from_engine)?)?,
                is_constant,
            ));
        }
        let is_constant = columns.iter().all(|(_, is_constant)| *is_constant);
        let mut values = Vec::new();
        let mut results = Vec::new();
        for row in 0..if is_constant {
            arguments.number_rows.min(1)
        } else {
            arguments.number_rows
        } {
            values.clear();
            for (column, is_constant) in &columns {
                values.push(column.at(if *is_constant { 0 } else { row })?);
            }
            let result = match run {
                _ if values.iter().any(|value| matches!(value, Datum::Null)) => Datum::Null,
                Some(run) => run(&values, &call)?,
                None => values.swap_remove(0),
            };
            results.push(cast(result, returns, zone)?);
        }
        let array = datum::array(&results, returns)?;
        if is_constant && array.len() == 1 {
            return Ok(ColumnarValue::Scalar(
                ScalarValue::try_from_array(&array, 0).map_err(crate::error::from_engine)?,
            ));
        }
        Ok(ColumnarValue::Array(array))
    }
}

impl ScalarUDFImpl for Registered {
    fn name(&self) -> &str {
        self.0.name
    }

    fn signature(&self) -> &Signature {
        static ANY: LazyLock<Signature> =
            LazyLock::new(|| Signature::variadic_any(Volatility::Immutable));
        &ANY
    }

    fn return_type(&self, types: &[DataType]) -> EngineResult<DataType> {
        let types: Vec<DataType> = types.iter().map(plain_type).collect();
        (self.0.returns)(&types).ok_or_else(|| {
            if self.0.name == "pg_json_key" {
                let message = "JSON is compared with a value that is no JSON; take its text with ->> and cast that";
                return to_engine(fault("42883", message));
            }
            let given: Vec<_> = types[..types.len().saturating_sub(self.0.shows_type.into())]
                .iter()
                .map(sql_name)
                .collect();
            let name = self
                .0
                .name
                .trim_start_matches("pg_")
                .replace("summand", "sum");
            to_engine(fault(
                "42883",
                format!("{name}({}) is not supported; add a cast", given.join(", ")),
            ))
        })
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> EngineResult<ColumnarValue> {
        self.evaluate(&arguments).map_err(to_engine)
    }

    /// A conversion that Arrow makes just as well is left to it, so that filters still skip files.
    fn simplify(
        &self,
        mut arguments: Vec<Expr>,
        context: &SimplifyContext,
    ) -> EngineResult<ExprSimplifyResult> {
        if self.0.run.is_some() {
            return Ok(ExprSimplifyResult::Original(arguments));
        }
        let types: Vec<DataType> = arguments
            .iter()
            .map(|value| context.get_data_type(value))
            .collect::<EngineResult<_>>()?;
        let to = self.return_type(&types)?;
        let is_widening =
            types[0].is_signed_integer() && matches!(to, Int64 | Float64 | Decimal128(38, 0));
        Ok(if types[0] == to {
            ExprSimplifyResult::Simplified(arguments.swap_remove(0))
        } else if is_widening {
            ExprSimplifyResult::Simplified(datafusion::logical_expr::cast(
                arguments.swap_remove(0),
                to,
            ))
        } else {
            ExprSimplifyResult::Original(arguments)
        })
    }
}
