"""Calls the mock twice. Everything about telemetry comes from the environment."""

import os

import openai
from opentelemetry import _logs, metrics

client = openai.OpenAI(base_url=os.environ["MOCK"] + "/v1", api_key="dummy")
for _ in range(2):
    client.chat.completions.create(model="gpt-4o", messages=[{"role": "user", "content": "When is high tide?"}])
metrics.get_meter("agent").create_counter("questions").add(2)
_logs.get_logger("agent").emit(body="the tide is out")
