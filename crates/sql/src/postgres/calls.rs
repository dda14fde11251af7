//! Rewriting the calls of functions that DataFusion lacks, or gives another meaning.

use datafusion::sql::sqlparser::ast::{
    DataType, ExactNumberInfo, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList,
    FunctionArguments, Ident, ObjectName, TimezoneInfo, Value,
};
use runlake_store::Result;

use super::ast::{integer, narrow, null_of, quoted, take, template, text};
use super::calendar::places_of;
use super::names::called;
use super::numeric::MOST_PLACES;
use crate::CATALOG;

/// What `generate_series` is called inside `unnest`, where it is to stay a list.
const LIST_SERIES: &str = "pg_list_series";

/// Functions by name and number of arguments, each with what stands for it.
#[rustfmt::skip]
const TEMPLATES: &[(&str, usize, &str)] = &[
    ("ceiling", 1, "pg_ceil($1)"),
    ("mod", 2, "pg_modulo($1, $2)"),
    ("div", 2, "pg_trunc(pg_divide(pg_numeric($1), $2), NULL)"),
    ("power", 2, "pg_power($1, $2)"),
    ("pow", 2, "pg_power($1, $2)"),
    ("sqrt", 1, "pg_sqrt($1)"),
    ("ln", 1, "pg_ln($1)"),
    ("log", 1, "pg_log(10, $1)"),
    ("log10", 1, "pg_log(10, $1)"),
    ("log", 2, "pg_log($1, $2)"),
    ("date", 1, "pg_cast($1, NULL::date)"),
    ("date_part", 2, "pg_extract($1, $2, NULL::float8)"),
    ("date_trunc", 2, "pg_date_trunc($1, $2, NULL::timestamptz)"),
    ("date_trunc", 3, "pg_date_trunc($1, pg_cast($2, NULL::timestamptz), $3, NULL::timestamptz)"),
    ("date_bin", 2, "pg_date_bin($1, $2, NULL::timestamptz)"),
    ("date_bin", 3, "pg_date_bin($1, $2, $3, NULL::timestamptz)"),
    ("timezone", 2, "pg_timezone($1, $2, NULL::timestamptz)"),
    ("age", 1, "pg_age(pg_cast(now(), NULL::date), pg_cast($1, NULL::timestamp))"),
    ("age", 2, "pg_age(pg_cast($1, NULL::timestamp), pg_cast($2, NULL::timestamp))"),
    ("to_char", 2, "pg_to_char($1, $2, NULL::timestamptz)"),
    ("to_timestamp", 1, "pg_to_timestamp($1, NULL::timestamptz)"),
    ("to_timestamp", 2, "pg_to_timestamp($1, $2, NULL::timestamptz)"),
    ("to_date", 2, "pg_cast(pg_to_timestamp($1, $2, NULL::timestamptz), NULL::date)"),
    ("now", 0, "pg_cast(now(), NULL::timestamptz)"),
    ("current_timestamp", 0, "pg_cast(now(), NULL::timestamptz)"),
    ("transaction_timestamp", 0, "pg_cast(now(), NULL::timestamptz)"),
    ("statement_timestamp", 0, "pg_cast(now(), NULL::timestamptz)"),
    ("localtimestamp", 0, "pg_cast(now(), NULL::timestamp)"),
    ("current_date", 0, "pg_cast(now(), NULL::date)"),
    ("current_time", 0, "pg_cast(now(), NULL::time)"),
    ("localtime", 0, "pg_cast(now(), NULL::time)"),
    ("json_typeof", 1, "pg_json_typeof($1)"),
    ("jsonb_typeof", 1, "pg_json_typeof($1)"),
    ("json_array_length", 1, "pg_json_array_length($1)"),
    ("jsonb_array_length", 1, "pg_json_array_length($1)"),
];

fn function(name: &str, arguments: Vec<Expr>) -> Function {
    let args = arguments
        .into_iter()
        .map(|argument| FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)))
        .collect();
    Function {
        name: named(name),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    }
}

fn named(name: &str) -> ObjectName {
    vec![Ident::new(name)].into()
}

pub(super) fn call(name: &str, arguments: Vec<Expr>) -> Expr {
    Expr::Function(function(name, arguments))
}

/// A call whose last argument shows the session's zone.
pub(super) fn with_zone(name: &str, mut arguments: Vec<Expr>) -> Expr {
    arguments.push(null_of(DataType::Timestamp(None, TimezoneInfo::Tz)));
    call(name, arguments)
}

fn name_of(function: &Function) -> String {
    called(&function.name)
}

/// The arguments that are plain expressions.
fn arguments_of(function: &mut Function) -> Vec<&mut Expr> {
    let FunctionArguments::List(list) = &mut function.args else {
        return Vec::new();
    };
    let plain = list.args.iter_mut().filter_map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    plain.collect()
}

/// The value of a word such as `current_user`.
pub(super) fn keyword(word: &str) -> Option<Expr> {
    ["current_user", "session_user", "current_catalog"]
        .contains(&word)
        .then(|| quoted(CATALOG))
}

fn with_places(places: i8) -> Expr {
    null_of(DataType::Decimal(ExactNumberInfo::PrecisionAndScale(
        38,
        places.into(),
    )))
}

pub(super) fn extract(field: &str, value: Expr) -> Expr {
    call(
        "pg_extract",
        vec![
            quoted(field.to_lowercase()),
            value,
            with_places(places_of(field)),
        ],
    )
}

/// `json -> step`, or with `as_text`, `->>`. Steps that are written out make one call, which reads no further than it must.
pub(super) fn json_step(json: Expr, step: Expr, is_of_path: bool, as_text: bool) -> Expr {
    let is_key = text(&step).is_some_and(|key| !is_of_path || key.parse::<i64>().is_err());
    if !is_key && integer(&step).is_none_or(|index| index < 0) {
        let found = call(
            if is_of_path {
                "pg_json_path"
            } else {
                "pg_json_step"
            },
            vec![json, step],
        );
        return if as_text {
            call("pg_json_text", vec![found])
        } else {
            found
        };
    }
    let mut arguments = match json {
        Expr::Function(mut inner) if name_of(&inner) == "json_get_json" => {
            arguments_of(&mut inner).into_iter().map(take).collect()
        }
        json => vec![json],
    };
    arguments.push(step);
    call(
        if as_text {
            "json_as_text"
        } else {
            "json_get_json"
        },
        arguments,
    )
}

pub(super) fn json_path(mut json: Expr, mut path: Vec<Expr>, as_text: bool) -> Expr {
    let Some(last) = path.pop() else {
        return if as_text {
            call("pg_json_text", vec![json])
        } else {
            json
        };
    };
    for step in path {
        json = json_step(json, step, true, false);
    }
    json_step(json, last, true, as_text)
}

/// What must be decided while the arguments of `function` are as they were written.
pub(super) fn prepare(function: &mut Function) {
    if function.name.0.len() == 2 && function.name.0[0].to_string() == "pg_catalog" {
        function.name.0.remove(0);
    }
    let name = name_of(function);
    if name == "unnest" || name.starts_with("array_") {
        for argument in arguments_of(function) {
            if let Expr::Function(inner) = argument
                && name_of(inner) == "generate_series"
            {
                inner.name = named(LIST_SERIES);
            }
        }
    }
}

/// What stands for `function`, whose arguments are rewritten already. `None` if it stays.
pub(super) fn replacement(function: &mut Function) -> Result<Option<Expr>> {
    let name = name_of(function);
    let count = arguments_of(function).len();
    if let [only] = &mut arguments_of(function)[..]
        && let Some(rows) = super::row_functions::as_column(&name, only)?
    {
        return Ok(Some(rows));
    }
    let mut arguments = || -> Vec<Expr> { arguments_of(function).into_iter().map(take).collect() };
    if let Some((_, _, sql)) = TEMPLATES
        .iter()
        .find(|known| (known.0, known.1) == (&*name, count))
    {
        return template(sql, &arguments()).map(Some);
    }
    Ok(Some(match (&*name, count) {
        (word, 0) if let Some(value) = keyword(word) => value,
        ("round" | "trunc", 1 | 2) => {
            let mut arguments = arguments();
            let places = arguments
                .get(1)
                .and_then(integer)
                .map(|places| places.clamp(0, MOST_PLACES.into()) as i8);
            arguments.push(places.map_or(Expr::value(Value::Null), with_places));
            call(&format!("pg_{name}"), arguments)
        }
        ("format", 1..) => {
            let mut arguments = arguments();
            for argument in &mut arguments[1..] {
                *argument = call("make_array", vec![take(argument)]);
            }
            call("pg_format", arguments)
        }
        (
            "json_extract_path"
            | "jsonb_extract_path"
            | "json_extract_path_text"
            | "jsonb_extract_path_text",
            1..,
        ) => {
            let mut path = arguments();
            json_path(path.remove(0), path, name.ends_with("_text"))
        }
        ("generate_series" | LIST_SERIES, _) => {
            let series = call(
                "generate_series",
                arguments()
                    .into_iter()
                    .map(|value| with_zone("pg_series", vec![value]))
                    .collect(),
            );
            if name == LIST_SERIES {
                series
            } else {
                call("unnest", vec![series])
            }
        }
        ("coalesce" | "nullif" | "greatest" | "least", _) => {
            arguments_of(function).into_iter().for_each(narrow);
            return Ok(None);
        }
        ("sum", 1) => sum(function.clone()),
        ("avg", 1) => {
            let count = Expr::Function(Function {
                name: named("count"),
                ..function.clone()
            });
            call(
                "pg_divide",
                vec![sum(function.clone()), call("pg_numeric", vec![count])],
            )
        }
        ("variance", 1) => Expr::Function(Function {
            name: named("var_samp"),
            ..function.clone()
        }),
        ("percentile_cont" | "percentile_disc", 1) | ("mode", 0)
            if function.within_group.len() == 1 =>
        {
            let share = arguments_of(function).pop().map(take);
            let key = function.within_group.remove(0);
            let values = Function {
                filter: function.filter.take(),
                ..self::function("array_agg", vec![key.expr])
            };
            let order = quoted(if key.options.asc == Some(false) {
                "DESC"
            } else {
                "ASC"
            });
            let sorted = call("array_sort", vec![Expr::Function(values), order]);
            call(
                &format!("pg_{name}"),
                [sorted].into_iter().chain(share).collect(),
            )
        }
        _ => return Ok(None),
    }))
}

/// The sum of the argument of an aggregate, with the aggregate's filter and window.
fn sum(mut aggregate: Function) -> Expr {
    aggregate.name = named("sum");
    for argument in arguments_of(&mut aggregate) {
        narrow(argument);
        *argument = call("pg_summand", vec![take(argument)]);
    }
    call("pg_total", vec![Expr::Function(aggregate)])
}
