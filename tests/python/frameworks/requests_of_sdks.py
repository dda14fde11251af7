"""Checks the lines of a dataset, on standard input, against the request types of OpenAI's or Anthropic's SDK."""

import json
import sys
from collections.abc import Iterator

from anthropic.types import MessageParam, ToolParam
from openai.types.chat import ChatCompletionMessageParam, ChatCompletionToolParam
from pydantic import TypeAdapter

TYPES = {
    "openai": (TypeAdapter(list[ChatCompletionMessageParam]), TypeAdapter(list[ChatCompletionToolParam])),
    "anthropic": (TypeAdapter(list[MessageParam]), TypeAdapter(list[ToolParam])),
}


def whole(value):
    """Pydantic checks an iterable only as it is read, and drops the fields that a type lacks."""
    if isinstance(value, dict):
        return {name: whole(inner) for name, inner in value.items()}
    return [whole(item) for item in value] if isinstance(value, list | Iterator) else value


messages, tools = TYPES[sys.argv[1]]
for line in map(json.loads, sys.stdin):
    assert whole(messages.validate_python(line["messages"])) == line["messages"]
    assert whole(tools.validate_python(line.get("tools", []))) == line.get("tools", [])
