//! OpenTelemetry traces as OTLP/JSON, in the GenAI, OpenInference and OpenLLMetry conventions.
//!
//! An export request is unbundled into one document per span: the span's own fields, followed by
//! its `resource` and `scope`. Each span is a fact of its trace, and [`tree`] decides which are calls.

mod tree;

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::output::{PREVIEW_BYTES, SUMMARY_BYTES, TITLE_BYTES, joined};
use super::tokens::Counts;
use super::{Format, Head, Output, Tokens};
use crate::schema::{Fact, Flags, Money, Rows};
use crate::source::MAX_RECORD_BYTES;
use crate::text::{Text, clip, counted};
use crate::time::Time;
use runlake_models::json::{Json, Parsed};

pub(super) struct Otlp;

#[derive(Default, PartialEq, Serialize, Deserialize)]
enum Role {
    ModelCall,
    Tool,
    /// An agent, chain or other wrapper.
    #[default]
    Other,
}

/// What [`tree`] needs of a span.
#[derive(Serialize, Deserialize)]
struct Span {
    trace: Text,
    id: String,
    parent: Option<String>,
    /// The span's name; for a tool, the tool's.
    name: Text,
    role: Role,
    ended_at: Option<Time>,
    /// The status message, perhaps empty, of a span that failed.
    error: Option<String>,
    session: Option<String>,
    tokens: Tokens,
    model: Option<Text>,
    provider: Option<Text>,
    /// The provider's id for the response or tool call.
    response_id: Option<String>,
    service_tier: Option<Text>,
    reported_cost: Option<Money>,
    /// Roles and texts: the input since the model last spoke, then the output.
    messages: Vec<(Text, String)>,
}

/// A list of `{key, value}` pairs.
#[derive(Clone, Copy)]
struct Attributes<'a>(Json<'a>);

impl<'a> Attributes<'a> {
    fn pairs(self) -> impl Iterator<Item = (Json<'a>, Json<'a>)> {
        self.0.items().map(|pair| {
            (
                pair.get("key"),
                pair.get("value").entries().next().unwrap_or_default().1,
            )
        })
    }

    /// The first of `names` that is present. Aliases are never added up.
    fn first(self, names: &[&str]) -> Json<'a> {
        names
            .iter()
            .find_map(|name| {
                self.pairs()
                    .find(|(key, value)| key.is(name) && value.is_some())
            })
            .unwrap_or_default()
            .1
    }
}

fn hex_id(id: Json<'_>) -> Option<String> {
    let id = id
        .name()
        .filter(|id| id.bytes().any(|digit| digit != b'0'))?;
    Some(if id.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        id.to_ascii_lowercase()
    } else {
        id.into()
    })
}

fn nanos(time: Json) -> Option<Time> {
    let exact = time.name()?.parse::<i128>().ok();
    exact
        .map_or_else(|| time.time(), |nanos| Time::from_micros(nanos / 1_000))
        .filter(|time| time.0 != 0)
}

impl Format for Otlp {
    fn name(&self) -> &'static str {
        "otlp"
    }

    fn recognises(&self, record: Json) -> bool {
        record
            .first_of(&["resourceSpans", "resourceLogs", "resourceMetrics"])
            .is_array()
            || (record.get("spanId").is_string()
                && record.get("traceId").is_string()
                && record.first_of(&["scope", "startTimeUnixNano"]).exists())
    }

    fn unbundle(&self, record: Json) -> Option<Result<Vec<String>, String>> {
        let mut documents = Vec::new();
        let mut bytes = 0;
        for resource in record.get("resourceSpans").items() {
            for scope in resource
                .first_of(&["scopeSpans", "instrumentationLibrarySpans"])
                .items()
            {
                let inherited = [
                    resource.get("resource"),
                    scope.first_of(&["scope", "instrumentationLibrary"]),
                ];
                let [resource, scope_fields] =
                    inherited.map(|value| if value.is_object() { value.raw() } else { "{}" });
                for span in scope.get("spans").items() {
                    let fields = span
                        .raw()
                        .strip_suffix('}')
                        .filter(|_| span.entries().next().is_some());
                    // Something other than a span: the line is kept whole, so that nothing is lost.
                    documents.push(format!(
                        r#"{},"resource":{resource},"scope":{scope_fields}}}"#,
                        fields?
                    ));
                    bytes += span.raw().len() + resource.len() + scope_fields.len();
                    if bytes > 2 * MAX_RECORD_BYTES {
                        return Some(Err(
                            "its spans, each with its resource attributes, exceed the limit of 128 MiB".into()
                        ));
                    }
                }
            }
        }
        (!documents.is_empty()).then_some(Ok(documents))
    }

    fn id<'a>(&self, record: Json<'a>) -> Option<Cow<'a, str>> {
        hex_id(record.get("traceId")).map(Cow::from)
    }

    fn is_its_content(&self, _record: Json) -> bool {
        true
    }

    fn read<'a>(&self, record: Json<'a>, output: &mut Output<'a, '_>) {
        let bundle = record
            .first_of(&["resourceLogs", "resourceMetrics", "resourceSpans"])
            .first();
        let service = Attributes(bundle.or(record).get("resource").get("attributes"))
            .first(&["service.name"])
            .name();
        let labels = [service.clone().map(|service| ("service", service)), None];
        let Some((trace, id)) = hex_id(record.get("traceId")).zip(hex_id(record.get("spanId")))
        else {
            let (kind, first) = match record.entries().next().unwrap_or_default().0.raw() {
                "\"resourceLogs\"" => ("logs", bundle.pointer("/scopeLogs/0/logRecords/0")),
                "\"resourceMetrics\"" => ("metrics", bundle.pointer("/scopeMetrics/0/metrics/0")),
                _ => ("spans", Json::default()),
            };
            let created_at = nanos(first.first_of(&["timeUnixNano", "observedTimeUnixNano"]));
            output.head(Head {
                record_type: Some(kind.into()),
                created_at,
                labels,
                ..Head::default()
            });
            let gist = first
                .get("body")
                .get("stringValue")
                .or(first.get("name"))
                .text_prefix(SUMMARY_BYTES);
            return output.describe(
                service.map(|service| format!("{kind} of {service}").into()),
                gist,
            );
        };
        let key = Some(Cow::from(&*trace));
        let created_at = nanos(record.get("startTimeUnixNano"));
        output.head(Head {
            key: key.clone(),
            run_id: key,
            record_type: Some("span".into()),
            created_at,
            labels,
        });

        let attributes = Attributes(record.get("attributes"));
        let name = |names: &[&str]| attributes.first(names).name();
        let model = name(&[
            "gen_ai.response.model",
            "gen_ai.request.model",
            "llm.model_name",
            "embedding.model_name",
        ]);
        let role = name(&[
            "gen_ai.operation.name",
            "openinference.span.kind",
            "llm.request.type",
            "traceloop.span.kind",
        ]);
        let role = match role.map(|role| role.to_lowercase()).as_deref() {
            Some("execute_tool" | "tool") => Role::Tool,
            Some(
                "invoke_agent" | "create_agent" | "invoke_workflow" | "agent" | "chain"
                | "workflow" | "task",
            ) => Role::Other,
            None if model.is_none() => Role::Other,
            _ => Role::ModelCall,
        };
        let tool = attributes.first(&["gen_ai.tool.name", "tool.name", "traceloop.entity.name"]);
        let title = if role == Role::Tool {
            tool.or(record.get("name"))
        } else {
            record.get("name")
        }
        .text_prefix(TITLE_BYTES);
        let status = record.get("status");
        let tier = name(&[
            "openai.response.service_tier",
            "gen_ai.openai.response.service_tier",
        ]);
        let failed =
            status.get("code").count() == Some(2) || status.get("code").is("STATUS_CODE_ERROR");
        let scope = record.get("scope").get("name");
        let span = Span {
            trace: trace.into(),
            id,
            parent: hex_id(record.get("parentSpanId")),
            name: clip(title.as_deref().unwrap_or("span"), TITLE_BYTES).into(),
            ended_at: nanos(record.get("endTimeUnixNano")),
            error: failed.then(|| {
                clip(
                    &status.get("message").text().unwrap_or_default(),
                    SUMMARY_BYTES,
                )
                .into()
            }),
            session: name(&["gen_ai.conversation.id", "session.id"]).map(Cow::into_owned),
            tokens: tokens(
                attributes,
                output
                    .settings
                    .otlp
                    .input_excludes_cache
                    .iter()
                    .any(|name| scope.is(name)),
            ),
            model: model.map(Text::from),
            provider: name(&[
                "gen_ai.provider.name",
                "gen_ai.system",
                "llm.provider",
                "llm.system",
            ])
            .map(|name| name.to_lowercase().into()),
            response_id: name(if role == Role::Tool {
                &["gen_ai.tool.call.id"]
            } else {
                &["gen_ai.response.id"]
            })
            .map(Cow::into_owned),
            service_tier: tier
                .filter(|tier| !matches!(&**tier, "default" | "auto"))
                .map(Text::from),
            reported_cost: attributes
                .first(&["llm.cost.total"])
                .number()
                .and_then(Money::from_usd),
            messages: if role == Role::ModelCall && output.wants_text() {
                messages(attributes)
            } else {
                Vec::new()
            },
            role,
        };
        let used = span.tokens.total().map(|total| counted(total, "token"));
        let summary = span
            .error
            .clone()
            .filter(|error| !error.is_empty())
            .or(span.messages.last().map(|(_, text)| text.clone()))
            .or(used);
        let plain = || {
            format!(
                "span {} of {}",
                span.id,
                service.as_deref().unwrap_or(&span.trace)
            )
        };
        output.describe(
            record.get("name").text_prefix(TITLE_BYTES),
            Some(summary.unwrap_or_else(plain).into()),
        );
        output.fact(&span.trace, None, &span);
    }

    fn resolve(&self, facts: &[&Fact], rows: &mut Rows) {
        tree::resolve(facts, rows);
    }
}

fn tokens(attributes: Attributes, input_excludes_cache: bool) -> Tokens {
    let counts = Counts {
        input: attributes.first(&[
            "gen_ai.usage.input_tokens",
            "gen_ai.usage.prompt_tokens",
            "llm.token_count.prompt",
        ]),
        output: attributes.first(&[
            "gen_ai.usage.output_tokens",
            "gen_ai.usage.completion_tokens",
            "llm.token_count.completion",
        ]),
        cache_read: attributes.first(&[
            "gen_ai.usage.cache_read.input_tokens",
            "gen_ai.usage.cache_read_input_tokens",
            "gen_ai.usage.cache_read_tokens",
            "llm.token_count.prompt_details.cache_read",
        ]),
        cache_write: attributes.first(&[
            "gen_ai.usage.cache_write.input_tokens",
            "gen_ai.usage.cache_creation.input_tokens",
            "gen_ai.usage.cache_creation_input_tokens",
            "gen_ai.usage.cache_write_tokens",
            "llm.token_count.prompt_details.cache_write",
        ]),
        reasoning: attributes.first(&[
            "gen_ai.usage.reasoning.output_tokens",
            "gen_ai.usage.reasoning_tokens",
            "llm.usage.reasoning_tokens",
            "llm.token_count.completion_details.reasoning",
        ]),
        ..Counts::default()
    };
    let mut tokens = counts.read();
    if input_excludes_cache {
        tokens = tokens.with_cache_added();
        tokens.flags.set(
            Flags::CACHE_ADDED,
            tokens.cache_read.or(tokens.cache_write).is_some(),
        );
    }
    tokens.corrected(attributes.first(&[
        "gen_ai.usage.total_tokens",
        "llm.usage.total_tokens",
        "llm.token_count.total",
    ]))
}

/// The messages that a model call adds to its conversation. Its input repeats all the earlier ones.
fn messages(attributes: Attributes) -> Vec<(Text, String)> {
    let mut input = listed_messages(
        attributes,
        "gen_ai.input.messages",
        ["llm.input_messages.", "gen_ai.prompt."],
    );
    input.drain(
        ..input
            .iter()
            .rposition(|(role, _)| &**role == "assistant")
            .map_or(0, |last| last + 1),
    );
    input.extend(listed_messages(
        attributes,
        "gen_ai.output.messages",
        ["llm.output_messages.", "gen_ai.completion."],
    ));
    input.retain(|(_, text)| !text.is_empty());
    input
        .into_iter()
        .map(|(role, text)| {
            (
                role.clone(),
                if &*role == "tool" {
                    clip(&text, PREVIEW_BYTES).into()
                } else {
                    text
                },
            )
        })
        .collect()
}

/// Messages written as one JSON attribute, or as numbered attributes under one of `prefixes`.
fn listed_messages(
    attributes: Attributes,
    whole: &str,
    prefixes: [&str; 2],
) -> Vec<(Text, String)> {
    let mut messages = BTreeMap::<usize, (Text, String)>::new();
    let json = attributes.first(&[whole]).str().unwrap_or_default();
    for (index, message) in Parsed::new(&json).root().items().enumerate() {
        let parts = message.get("parts").items().filter_map(|part| {
            part.first_of(&["content", "response", "result", "name"])
                .text()
        });
        messages.insert(
            index,
            (
                message.get("role").name().unwrap_or_default().into(),
                joined(parts).unwrap_or_default(),
            ),
        );
    }
    for (key, value) in attributes.pairs() {
        let key = key.str().unwrap_or_default();
        let numbered = prefixes
            .iter()
            .find_map(|prefix| key.strip_prefix(prefix)?.split_once('.'));
        let Some((Ok(index), field)) = numbered.map(|(index, field)| (index.parse(), field)) else {
            continue;
        };
        match field.strip_prefix("message.").unwrap_or(field) {
            "role" => {
                messages.entry(index).or_default().0 = value.name().unwrap_or_default().into()
            }
            "content" | "contents.0.message_content.text" => {
                messages.entry(index).or_default().1 = value.text().unwrap_or_default().into()
            }
            _ => {}
        }
    }
    messages.into_values().collect()
}
