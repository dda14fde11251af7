//! What each convention and producer calls each thing in a span or log event.
//!
//! To read another dialect, add it to [`DIALECTS`]. Of several names for one field, the first in
//! the table that has a value is taken. They are never added up.

use Field::*;

#[derive(Clone, Copy)]
pub(super) enum Field {
    /// With the cache.
    Input,
    /// Without it.
    UncachedInput,
    /// Input that the other counts leave out.
    ToolInput,
    /// With reasoning.
    Output,
    /// Without it.
    AnswerOutput,
    CacheRead,
    CacheWrite,
    CacheWrite1h,
    /// The lifetime of all the cache writes, such as `1h`.
    CacheLifetime,
    Reasoning,
    InputAudio,
    OutputAudio,
    InputImage,
    OutputImage,
    InputVideo,
    OutputVideo,
    CachedAudio,
    CachedImage,
    CachedVideo,
    WebSearches,
    /// The source's own sum, which is a check only.
    Total,
    /// A whole usage object in a provider's or a framework's shape, as JSON or a Python `repr`.
    Usage,
    /// One in Langfuse's shape.
    UsageBuckets,
    /// The details of LangChain's usage, as JSON or a Python `repr`.
    InputDetails,
    OutputDetails,
    /// The provider's own fields, as JSON.
    ProviderMetadata,
    /// A sum over calls that have spans of their own.
    RolledUp,
    /// It was answered from the gateway's own cache.
    CacheHit,
    Cost,
    /// The parts of the cost, as JSON.
    Costs,
    Model,
    /// The model that was asked for.
    RequestedModel,
    /// A gateway's own name for the model, which it may also answer in.
    ModelAlias,
    /// The model that a gateway called.
    RoutedModel,
    /// A model that holds for the calls below the span.
    ModelBelow,
    Provider,
    Tier,
    Speed,
    Geography,
    /// The address of the API.
    Address,
    Port,
    /// What kind of span it is.
    Operation,
    /// The class that a span runs, which shows its kind where nothing else does.
    Component,
    ResponseId,
    RequestId,

    /// The whole response, as JSON or a Python `repr`, which may hold its id and its counts.
    Response,
    Session,
    User,
    /// The customer on whose behalf a gateway's user called.
    EndUser,
    /// The name means this and nothing else. Claude Code's `user.id` is no person.
    Installation,
    Organization,
    ToolName,
    ToolCallId,
    Success,
    DurationMs,
    /// The path at which a gateway was called. Only the gateway's own spans have it.
    GatewayRoute,
    /// The tool that the reply asks for, where the reply itself lacks it.
    AskedTool,
    /// The HTTP status of a request that failed.
    Status,
    ErrorKind,
    /// Why the reply ended, or a list of such reasons.
    StopReason,
    /// Lists of messages, as JSON. From here on, the fields hold text.
    InputMessages,
    OutputMessages,
    Instructions,
    /// Those of the request, as JSON.
    Parameters,
    OutputText,
    OutputToolCalls,
    AskedArguments,
    /// The reply of the model call below the span.
    ReplyBelow,
    ToolArguments,
    ToolResult,
    ErrorMessage,
    /// What the user asked, as text.
    Prompt,
}

pub(super) const FIELDS: usize = Prompt as usize + 1;

pub(super) struct Dialect {
    /// Names as plain as `model` count only where the scope, or the span's or event's name, begins like one of these.
    pub(super) only_for: &'static [&'static str],
    pub(super) names: &'static [(Field, &'static str)],
}

#[rustfmt::skip]
pub(super) const DIALECTS: &[Dialect] = &[
    // The Vercel AI SDK, whose wrappers have GenAI's names too, and so comes first for the operation.
    Dialect { only_for: &[], names: &[(Operation, "ai.operationId")] },
    // OpenTelemetry's GenAI conventions.
    Dialect { only_for: &[], names: &[
        (Input, "gen_ai.usage.input_tokens"),
        (Output, "gen_ai.usage.output_tokens"),
        (CacheRead, "gen_ai.usage.cache_read.input_tokens"),
        (CacheWrite, "gen_ai.usage.cache_write.input_tokens"),
        (CacheWrite, "gen_ai.usage.cache_creation.input_tokens"),
        (Reasoning, "gen_ai.usage.reasoning.output_tokens"),
        (Model, "gen_ai.response.model"),
        (RequestedModel, "gen_ai.request.model"),
        (Provider, "gen_ai.provider.name"),
        (Tier, "openai.response.service_tier"),
        (Address, "server.address"),
        (Port, "server.port"),
        (InputAudio, "gen_ai.usage.audio.input_tokens"),
        (OutputAudio, "gen_ai.usage.audio.output_tokens"),
        (InputImage, "gen_ai.usage.image.input_tokens"),
        (OutputImage, "gen_ai.usage.image.output_tokens"),
        (InputVideo, "gen_ai.usage.video.input_tokens"),
        (OutputVideo, "gen_ai.usage.video.output_tokens"),
        (CachedAudio, "gen_ai.usage.audio.cache_read.input_tokens"),
        (CachedImage, "gen_ai.usage.image.cache_read.input_tokens"),
        (CachedVideo, "gen_ai.usage.video.cache_read.input_tokens"),
        (RequestId, "aws.request_id"),
        (RequestId, "aws.request.id"),
        (Operation, "gen_ai.operation.name"),
        (ResponseId, "gen_ai.response.id"),
        (ToolName, "gen_ai.tool.name"),
        (ToolCallId, "gen_ai.tool.call.id"),
        (InputMessages, "gen_ai.input.messages"),
        (OutputMessages, "gen_ai.output.messages"),
        (Instructions, "gen_ai.system_instructions"),
        (StopReason, "gen_ai.response.finish_reasons"),
        (ToolArguments, "gen_ai.tool.call.arguments"), (ToolResult, "gen_ai.tool.call.result"),
    ] },
    // Their older names, and OpenLLMetry's.
    Dialect { only_for: &[], names: &[
        (Input, "gen_ai.usage.prompt_tokens"),
        (Output, "gen_ai.usage.completion_tokens"),
        (CacheRead, "gen_ai.usage.cache_read_input_tokens"),
        (CacheRead, "gen_ai.usage.cache_read_tokens"),
        (CacheWrite, "gen_ai.usage.cache_creation_input_tokens"),
        (CacheWrite, "gen_ai.usage.cache_write_tokens"),
        (Reasoning, "gen_ai.usage.reasoning_tokens"),
        (Reasoning, "llm.usage.reasoning_tokens"),
        (CacheRead, "gen_ai.usage.cached_input_tokens"),
        (CacheWrite, "gen_ai.usage.cache_write_input_tokens"),
        (Total, "gen_ai.usage.total_tokens"),
        (Total, "llm.usage.total_tokens"),
        (Provider, "gen_ai.system"),
        (Tier, "gen_ai.openai.response.service_tier"),
        (Address, "gen_ai.openai.api_base"),
        (InputMessages, "gen_ai.prompt"),
        (OutputMessages, "gen_ai.completion"),
        (StopReason, "gen_ai.response.finish_reason"),
        (StopReason, "gen_ai.completion.0.finish_reason"),
    ] },
    // OpenInference.
    Dialect { only_for: &[], names: &[
        (InputAudio, "llm.token_count.prompt_details.audio"),
        (OutputAudio, "llm.token_count.completion_details.audio"),
        (Input, "llm.token_count.prompt"),
        (Output, "llm.token_count.completion"),
        (CacheRead, "llm.token_count.prompt_details.cache_read"),
        (CacheWrite, "llm.token_count.prompt_details.cache_write"),
        (Reasoning, "llm.token_count.completion_details.reasoning"),
        (Total, "llm.token_count.total"),
        (Cost, "llm.cost.total"),
        (Model, "llm.model_name"),
        (Model, "embedding.model_name"),
        (Input, "decision.token_count.input"),
        (Output, "decision.token_count.output"),
        (Model, "decision.model_name"),
        (Provider, "decision.provider"),
        (Provider, "llm.provider"),
        (Provider, "llm.system"),
        (Operation, "openinference.span.kind"),
        (Response, "output.value"),
        (StopReason, "llm.finish_reason"),
        (ToolName, "tool.name"),
        (ToolCallId, "tool.id"), (ToolArguments, "input.value"),
    ] },
    // Traceloop.
    Dialect { only_for: &[], names: &[
        (Operation, "llm.request.type"),
        (Operation, "traceloop.span.kind"),
        (ToolName, "traceloop.entity.name"),
        (User, "traceloop.association.properties.user_id"),
        (ToolArguments, "traceloop.entity.input"), (ToolResult, "traceloop.entity.output"),
    ] },
    // Anthropic's SDK.
    Dialect { only_for: &[], names: &[
        (CacheWrite1h, "anthropic.usage.cache_creation.ephemeral_1h_input_tokens"),
        (Tier, "anthropic.response.service_tier"),
        (RequestId, "anthropic.request.id"),
        (StopReason, "anthropic.message.stop_reason"),
    ] },
    // The Vercel AI SDK.
    Dialect { only_for: &[], names: &[
        (Input, "ai.usage.inputTokens"),
        (Input, "ai.usage.promptTokens"),
        (Input, "ai.usage.tokens"),
        (Output, "ai.usage.outputTokens"),
        (Output, "ai.usage.completionTokens"),
        (CacheRead, "ai.usage.inputTokenDetails.cacheReadTokens"),
        (CacheRead, "ai.usage.cachedInputTokens"),
        (CacheWrite, "ai.usage.inputTokenDetails.cacheWriteTokens"),
        (Reasoning, "ai.usage.outputTokenDetails.reasoningTokens"),
        (Reasoning, "ai.usage.reasoningTokens"),
        (Total, "ai.usage.totalTokens"),
        (ProviderMetadata, "ai.response.providerMetadata"),
        (Model, "ai.response.model"),
        (Model, "ai.model.id"),
        (Provider, "ai.model.provider"),
        (ResponseId, "ai.response.id"),
        (StopReason, "ai.response.finishReason"),
        (User, "ai.telemetry.metadata.userId"),
        (ToolName, "ai.toolCall.name"),
        (ToolCallId, "ai.toolCall.id"),
        (InputMessages, "ai.prompt.messages"),
        (OutputText, "ai.response.text"),
        (OutputText, "ai.response.object"),
        (OutputToolCalls, "ai.response.toolCalls"),
        (ToolArguments, "ai.toolCall.args"), (ToolResult, "ai.toolCall.result"),
    ] },
    // Langfuse's SDK.
    Dialect { only_for: &[], names: &[
        (UsageBuckets, "langfuse.observation.usage_details"),
        (Costs, "langfuse.observation.cost_details"),
        (Model, "langfuse.observation.model.name"),
        (Parameters, "langfuse.observation.model.parameters"),
        (Operation, "langfuse.observation.type"),
        (InputMessages, "langfuse.observation.input"),
        (OutputMessages, "langfuse.observation.output"),
    ] },
    // LangSmith's exporter.
    Dialect { only_for: &[], names: &[
        (Session, "langsmith.metadata.thread_id"),
        (Session, "langsmith.metadata.session_id"),
        (Session, "langsmith.metadata.conversation_id"),
        (User, "langsmith.metadata.user_id"),
        (Usage, "langsmith.metadata.usage_metadata"),
        (Usage, "langsmith.usage_metadata"),
        (InputDetails, "gen_ai.usage.input_token_details"),
        (OutputDetails, "gen_ai.usage.output_token_details"),
    ] },
    // Mastra.
    Dialect { only_for: &[], names: &[
        (User, "mastra.metadata.userId"),
        (Prompt, "mastra.agent_run.input"),
        (ReplyBelow, "mastra.model_step.output"),
        (CacheWrite1h, "gen_ai.usage.cache_creation.1h_input_tokens"),
        (InputAudio, "gen_ai.usage.audio_input_tokens"),
        (OutputAudio, "gen_ai.usage.audio_output_tokens"),
    ] },
    // MLflow, whose values are all JSON.
    Dialect { only_for: &[], names: &[
        (Operation, "mlflow.spanType"),
        (Usage, "mlflow.chat.tokenUsage"),
        (Model, "mlflow.llm.model"),
        (Provider, "mlflow.llm.provider"),
        (InputMessages, "mlflow.spanInputs"),
        (OutputMessages, "mlflow.spanOutputs"),
        (User, "mlflow.trace.user"),
        (Session, "mlflow.trace.session"),
    ] },
    // Haystack.
    Dialect { only_for: &[], names: &[
        (InputMessages, "haystack.agent.step.llm.input"),
        (OutputMessages, "haystack.agent.step.llm.output"),
        (Response, "haystack.component.output"),
        (Component, "haystack.component.type"),
        (ToolName, "haystack.tool.name"),
        (ToolArguments, "haystack.agent.step.tool.input"), (ToolResult, "haystack.agent.step.tool.output"),
    ] },
    // Google's ADK.
    Dialect { only_for: &[], names: &[
        (Session, "gcp.vertex.agent.session_id"),
        (Reasoning, "gen_ai.usage.experimental.reasoning_tokens"),
        (InputMessages, "gcp.vertex.agent.llm_request"),
        (OutputMessages, "gcp.vertex.agent.llm_response"),
        (ToolArguments, "gcp.vertex.agent.tool_call_args"), (ToolResult, "gcp.vertex.agent.tool_response"),
    ] },
    // LiteLLM.
    Dialect { only_for: &[], names: &[
        (Cost, "gen_ai.cost.total_cost"),
        (Usage, "metadata.usage_object"),
        (ModelAlias, "litellm.model_group"),
        (CacheHit, "litellm.cache_hit"),
        (RoutedModel, "litellm.provider.model"),
        (User, "metadata.user_api_key_user_id"),
        (EndUser, "metadata.user_api_key_end_user_id"),
        (GatewayRoute, "metadata.user_api_key_request_route"),
        (AskedTool, "gen_ai.completion.0.function_call.name"),
        (AskedArguments, "gen_ai.completion.0.function_call.arguments"),
    ] },
    // Logfire.
    Dialect { only_for: &[], names: &[
        (Usage, "gen_ai.usage.raw"),
        (Response, "response_data"),
    ] },
    // OpenLIT.
    Dialect { only_for: &[], names: &[
        (Reasoning, "gen_ai.usage.completion_tokens_details.reasoning_tokens"),
        (Reasoning, "gen_ai.usage.completion_tokens_details.reasoning"),
    ] },
    // Pydantic AI.
    Dialect { only_for: &[], names: &[
        (CacheRead, "gen_ai.usage.details.cache_read_tokens"),
        (CacheWrite, "gen_ai.usage.details.cache_write_tokens"),
        (Reasoning, "gen_ai.usage.details.reasoning_tokens"),
        (Reasoning, "gen_ai.usage.details.thinking_tokens"),
        (Reasoning, "gen_ai.usage.details.thoughts_tokens"),
        (RolledUp, "gen_ai.aggregated_usage.input_tokens"),
        (Cost, "operation.cost"),
        (ToolArguments, "tool_arguments"), (ToolResult, "tool_response"),
        (InputAudio, "gen_ai.usage.details.input_audio_tokens"),
        (OutputAudio, "gen_ai.usage.details.output_audio_tokens"),
        (InputAudio, "gen_ai.usage.details.audio_prompt_tokens"),
        (OutputAudio, "gen_ai.usage.details.audio_candidates_tokens"),
        (OutputImage, "gen_ai.usage.details.image_candidates_tokens"),
        (InputImage, "gen_ai.usage.details.image_prompt_tokens"),
        (InputVideo, "gen_ai.usage.details.video_prompt_tokens"),
        (CachedAudio, "gen_ai.usage.details.cache_audio_read_tokens"),
        (CachedAudio, "gen_ai.usage.details.audio_cache_tokens"),
        (CachedImage, "gen_ai.usage.details.image_cache_tokens"),
        (CachedVideo, "gen_ai.usage.details.video_cache_tokens"),
        (CacheWrite1h, "gen_ai.usage.details.ephemeral_1h_input_tokens"),
        (WebSearches, "gen_ai.usage.details.web_search_requests"),
    ] },
    Dialect { only_for: &["claude_code.", "com.anthropic.claude_code"], names: &[
        (UncachedInput, "input_tokens"),
        (Output, "output_tokens"),
        (CacheRead, "cache_read_tokens"),
        (CacheWrite, "cache_creation_tokens"),
        (CacheWrite1h, "cache_creation_1h_tokens"),
        (CacheLifetime, "cache_ttl"),
        (Cost, "cost_usd"),
        (Model, "canonical_model"),
        (Model, "model"),
        (Installation, "user.id"),
        (Speed, "speed"),
        (Geography, "inference_geo"),
        (WebSearches, "web_search_requests"),
        (Operation, "span.type"),
        (RequestId, "request_id"),
        (Session, "session.id"),
        (ToolName, "tool_name"),
        (ToolCallId, "tool_use_id"),
        (Prompt, "prompt"),
        (Prompt, "user_prompt"),
        (ToolArguments, "tool_input"), (ToolArguments, "tool_parameters"),
    ] },
    Dialect { only_for: &["codex", "handle_responses", "try_run_sampling_request", "run_turn", "session_task."], names: &[
        (Input, "input_token_count"),
        (Output, "output_token_count"),
        (CacheRead, "cached_token_count"),
        (CacheWrite, "cache_write_token_count"),
        (Reasoning, "reasoning_token_count"),
        (Reasoning, "codex.usage.reasoning_output_tokens"),
        (Total, "codex.usage.total_tokens"),
        (RolledUp, "codex.turn.token_usage.input_tokens"),
        (ModelBelow, "model"),
        (Tier, "service_tier"),
        (Session, "conversation.id"),
        (ToolName, "tool_name"),
        (ToolCallId, "call_id"), (Prompt, "prompt"),
        (ToolArguments, "arguments"), (ToolResult, "output"),
    ] },
    Dialect { only_for: &["gemini_cli."], names: &[
        (Input, "input_token_count"),
        (ToolInput, "tool_token_count"),
        (AnswerOutput, "output_token_count"),
        (CacheRead, "cached_content_token_count"),
        (Reasoning, "thoughts_token_count"),
        (Model, "model"),
        (StopReason, "finish_reasons"),
        (ToolName, "function_name"), (ToolArguments, "function_args"),
        (Prompt, "prompt"),
    ] },
    // What many share.
    Dialect { only_for: &[], names: &[
        (Session, "gen_ai.conversation.id"),
        (Session, "session.id"),
        (User, "user.email"),
        (User, "user.account_id"),
        (User, "user.account_uuid"),
        (User, "user.id"),
        (User, "enduser.id"),
        (User, "langfuse.user.id"),
        (Organization, "organization.id"),
        (Success, "success"),
        (DurationMs, "duration_ms"),
        (Status, "http.response.status_code"), (Status, "status_code"), (Status, "error.code"),
        (ErrorKind, "error.type"), (ErrorMessage, "error.message"), (ErrorMessage, "error"),
    ] },
];

/// The operation of each span that shows it only by its name.
pub(super) const OPERATIONS_BY_NAME: [(&str, &str); 4] = [
    ("haystack.pipeline.run", "workflow"),
    ("haystack.agent.run", "invoke_agent"),
    ("haystack.agent.step.llm", "chat"),
    ("haystack.agent.step.tool", "execute_tool"),
];
/// Attributes whose counts are a share of the span's own, with no rate of their own.
pub(crate) const SHARES: &[&str] = &[
    "gen_ai.usage.experimental.system_instruction_tokens",
    "gen_ai.usage.details.tool_use_prompt_tokens",
    "gen_ai.usage.details.compaction_input_tokens",
    "gen_ai.usage.details.compaction_output_tokens",
    "gen_ai.usage.details.compaction_cache_creation_input_tokens",
    "gen_ai.usage.details.compaction_cache_read_input_tokens",
    // Pydantic AI says how much the cache could have held, on a span and in an event.
    "pydantic_ai.cache.established_tokens",
    "pydantic_ai.cache.missed_tokens",
    "established_tokens",
    "missed_tokens",
];

/// Frameworks that give their own name where the provider's belongs.
pub(super) const FRAMEWORKS: [&str; 8] = [
    "strands-agents",
    "langchain",
    "agno",
    "crewai",
    "llamaindex",
    "llama_index",
    "haystack",
    "gcp.vertex.agent",
];

/// Spans that look like a model call and make none, unless they have counts or an error: the start of their scope, and
/// the end of their name.
pub(super) const NO_CALLS: [(&str, &str); 2] = [
    (
        "openinference.instrumentation.llama_index",
        "._prepare_chat_with_tools",
    ),
    // The counts of a stream follow in a span of their own, beside that of its request.
    ("logfire.", ""),
];

/// Scopes whose agent spans have the sum of all that the agent has used since it was made.
pub(super) const RUNNING_TOTALS: [&str; 1] = ["strands."];

/// The scopes of providers' own SDKs, which are believed as the provider is.
pub(super) const PROVIDER_SDKS: [&str; 1] = ["com.anthropic.sdk"];
