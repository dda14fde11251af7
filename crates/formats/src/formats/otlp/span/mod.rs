//! One span. [`spans`](crate::facts::spans) decides from its trace whether it is a call.

mod call;
mod spelled;

use std::borrow::Cow;

use runlake_json::json::Json;

use self::spelled::{AGENTS, Spelled};
pub(super) use self::spelled::{is_span, node_named_by, trace_id};
use super::dialects::Field;
use super::{messages, nanos, resource};
use crate::common::embedded::opened;
use crate::common::exchange::Exchange;
use crate::common::messages::remembered_prompt;
use crate::common::traced::{Tool, Traced};
use crate::facts::spans::{Role, node_id};
use crate::reader::{Head, Output, Step};

pub(super) fn read(record: Json, output: &mut Output) {
    let span = Spelled::new(record);
    let resource = resource::read(record, output);
    let session = span.fields.name(Field::Session);
    let end_user = span.fields.name(Field::EndUser);
    let user = end_user
        .clone()
        .or(span.fields.name(Field::User))
        .or(resource.user.as_deref().map(Cow::from));
    output.head(Head {
        key: Some(Cow::Borrowed(&span.trace)),
        run_id: Some(Cow::Borrowed(&span.trace)),
        record_type: Some("span".into()),
        created_at: nanos(record.first_of(&[
            "startTimeUnixNano",
            "start_time",
            "start_time_unix_nano",
            "startTime",
        ])),
        labels: &[
            ("service", resource.service.as_deref()),
            (
                "session",
                session.as_deref().or(resource.session.as_deref()),
            ),
            ("user", user.as_deref()),
            ("end_user", end_user.as_deref()),
        ],
        ..Head::default()
    });
    output.stats.has_events_or_spans = true;
    let name = (!span.is_named_after_prompt()).then(|| span.name.clone());
    output.keep_names(span.fields.names().chain(name).chain([span.scope.clone()]));
    let operation = span.operation();
    let role = span.role(operation.as_deref());
    // What a chain, an agent or a tool was given and has returned repeats the calls around it.
    let is_known_wrapper = role != Role::ModelCall && operation.is_some();
    output.ledger.rules.skips_strings = is_known_wrapper;
    let mut sighting = None;
    let only_restates = span.only_restates(role, operation.as_deref());
    if only_restates {
        output.pass_over(record);
    } else {
        sighting = span.sighting(role, operation.as_deref(), resource.process, output);
    }
    let fields = &span.fields;
    let is_agent = operation
        .as_deref()
        .is_some_and(|operation| AGENTS.contains(&operation));
    let mut prompt = messages::prompt(fields);
    if is_agent && output.wants_rows() && fields.get(Field::InputMessages).is_some() {
        let input = Exchange {
            input: messages::input(record, fields),
            ..Exchange::default()
        };
        prompt = remembered_prompt(input.prompt().map(Cow::from), output).or(prompt);
    }
    // Strands has the arguments and the result of a tool in two events.
    let (arguments, result) = if role == Role::Tool && output.wants_rows() {
        let arguments = fields
            .get(Field::ToolArguments)
            .or(fields.get(Field::InputMessages));
        let result = fields
            .get(Field::ToolResult)
            .or(fields.get(Field::Response))
            .or(fields.get(Field::OutputMessages));
        (
            arguments.or(messages::in_events(record, "content")),
            result.or(messages::in_events(record, "message")),
        )
    } else {
        Default::default()
    };
    // A result that is JSON in a string stays as the tool wrote it.
    let is_wrapped =
        result.is_object() || span.scope.starts_with("mlflow") || record.get("span_id").exists();
    let (arguments, unwrapped) = (
        opened(arguments),
        opened(if is_wrapped { result } else { Json::default() }),
    );
    let is_program = span.parent.is_none() && span.scope.ends_with(".dspy") && role == Role::Other;
    let traced = Traced {
        trace: &span.trace,
        id: &span.id,
        node: span.node,
        may_leave_trace: false,
        parent: span
            .parent
            .as_ref()
            .map(|parent| node_id(&span.trace, parent)),
        is_root: span.parent.is_none(),
        is_agent,
        is_plain: operation.is_none() && role == Role::Other,
        role,
        name: &span.name,
        ended_at: span.ended_at,
        error: span.error.as_deref(),
        session: session.as_deref(),
        model: output.name(fields.get(Field::ModelBelow)),
        prompt,
        tool: Tool {
            id: fields.get(Field::ToolCallId),
            name: fields.get(Field::ToolName).or(record.get("name")),
            arguments: arguments.json(),
            result: unwrapped.json().or(result),
        },
        has_reply_of_child: fields.get(Field::ReplyBelow).is_some(),
        has_own_exchange: is_program,
    };
    if sighting.is_none() && is_known_wrapper && !only_restates {
        let returned = fields
            .get(Field::Response)
            .or(fields.get(Field::OutputMessages));
        sighting = traced.stand_in(returned, output);
    }
    let wants_input = output.wants_rows();
    let exchange = || {
        if is_program {
            messages::of_program(record)
        } else {
            messages::exchange(record, fields, wants_input)
        }
    };
    traced.emit(sighting, exchange, output);
}

pub(super) fn step(record: Json) -> Step {
    let span = Spelled::new(record);
    Step::Span {
        id: span.node,
        parent: span
            .parent
            .as_ref()
            .map(|parent| node_id(&span.trace, parent)),
        is_tool: span.role(span.operation().as_deref()) == Role::Tool,
    }
}
