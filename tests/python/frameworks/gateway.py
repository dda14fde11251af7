"""Calls the mock through LiteLLM, which logs each call as a payload, to standard output, and as spans."""

import asyncio
import json
import os

import litellm
from litellm.caching.caching import Cache
from litellm.integrations.custom_logger import CustomLogger

MOCK = os.environ["MOCK"]
ASKED = [{"role": "user", "content": "When is high tide?"}]
OPENAI = {"model": "openai/gpt-4o", "api_base": f"{MOCK}/v1", "api_key": "dummy"}
ANTHROPIC = {"model": "anthropic/claude-sonnet-4-5", "api_base": MOCK, "api_key": "dummy"}


class Printer(CustomLogger):
    async def async_log_success_event(self, kwargs: dict, *_: object, **__: object) -> None:
        print("payload", json.dumps(kwargs["standard_logging_object"], default=str), flush=True)

    async_log_failure_event = async_log_success_event


async def call(route: dict[str, str], messages: list[dict], **options: object) -> dict:
    response = await litellm.acompletion(
        messages=messages, metadata={"user_api_key_team_alias": "tides"}, **route, **options
    )
    if options.get("stream"):
        response = litellm.stream_chunk_builder([chunk async for chunk in response])
    # The loggers and the cache work in the background.
    await asyncio.sleep(0.3)
    return response.choices[0].message.model_dump(exclude_none=True)


async def main() -> None:
    litellm.callbacks = [Printer(), "otel"]
    for route, stream in [(OPENAI, False), (ANTHROPIC, True)]:
        reply = await call(route, ASKED, stream=stream)
        result = {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": "At six in Brest"}
        tools = [{"type": "function", "function": {"name": "tide", "parameters": {"type": "object", "properties": {}}}}]
        await call(route, [*ASKED, reply, result], tools=tools)
    litellm.cache = Cache()
    for _ in range(2):
        await call(OPENAI, [{"role": "user", "content": "At six in Brest, again?"}], caching=True)
    try:
        await call(OPENAI, [{"role": "user", "content": "Overload"}], max_retries=0)
    except litellm.RateLimitError:
        await asyncio.sleep(1)


asyncio.run(main())
