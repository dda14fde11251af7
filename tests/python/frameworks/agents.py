"""Runs an agent twice against the mock, and exports its spans to the mock and to standard output."""

import asyncio
import os
import sys

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter, SimpleSpanProcessor

MOCK = os.environ["MOCK"]
PROMPT = "When is high tide?"


def tide(port: str) -> str:
    """The time of the next high tide."""
    return f"At six in {port}"


def pydantic_ai() -> None:
    from pydantic_ai import Agent
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.anthropic import AnthropicProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    async def run() -> None:
        openai = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(base_url=f"{MOCK}/v1", api_key="dummy"))
        claude = AnthropicModel("claude-sonnet-4-5", provider=AnthropicProvider(base_url=MOCK, api_key="dummy"))
        await Agent(openai, tools=[tide]).run(PROMPT)
        async with Agent(claude, tools=[tide]).run_stream(PROMPT) as stream:
            await stream.get_output()

    Agent.instrument_all()
    asyncio.run(run())


def langgraph() -> None:
    """Three layers see each call: LangChain's instrumentation, the Anthropic SDK's, and the SDK itself."""
    from langchain.agents import create_agent
    from langchain_anthropic import ChatAnthropic
    from openinference.instrumentation.anthropic import AnthropicInstrumentor
    from openinference.instrumentation.langchain import LangChainInstrumentor

    LangChainInstrumentor().instrument()
    AnthropicInstrumentor().instrument()
    for streaming in (False, True):
        model = ChatAnthropic(model="claude-sonnet-4-5", base_url=MOCK, api_key="dummy", streaming=streaming)
        create_agent(model, [tide]).invoke({"messages": [("user", PROMPT)]})


provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{MOCK}/v1/traces"), max_export_batch_size=3))
provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter()))
trace.set_tracer_provider(provider)
{"pydantic_ai": pydantic_ai, "langgraph": langgraph}[sys.argv[1]]()
provider.shutdown()
