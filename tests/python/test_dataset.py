"""Datasets, against the SDKs' own types and against an independent reading of the sources."""

import json
import os
import subprocess
from pathlib import Path

import pyarrow.parquet
import pytest
from conftest import ROOT

CAPTURES = ROOT / "tests/fixtures/captures"
SDK_PYTHON = Path(os.environ["RUNLAKE_TEST_FRAMEWORKS"]) / "bin/python"
CHECK = Path(__file__).parent / "frameworks/requests_of_sdks.py"


def dataset(lake, *arguments):
    return [json.loads(line) for line in lake.run("dataset", *arguments).split("\n")[:-1]]


def check_openai(messages):
    waiting = []
    for message in messages:
        if message["role"] == "tool":
            assert message["tool_call_id"] == waiting.pop(0)
        else:
            assert not waiting
            waiting = [call["id"] for call in message.get("tool_calls", [])]
            assert all(
                isinstance(json.loads(call["function"]["arguments"]), dict) for call in message.get("tool_calls", [])
            )
    assert not waiting


def check_anthropic(messages):
    waiting = []
    for place, message in enumerate(messages):
        assert message["role"] == ("user", "assistant")[place % 2]
        assert [block.get("tool_use_id") for block in message["content"][: len(waiting)]] == waiting
        assert all(block["type"] != "tool_result" for block in message["content"][len(waiting) :])
        waiting = [block["id"] for block in message["content"] if block["type"] == "tool_use"]
    assert not waiting


@pytest.mark.parametrize(("api", "check"), [("openai", check_openai), ("anthropic", check_anthropic)])
def test_every_capture_gives_requests_that_the_sdk_takes(lake, api, check):
    # OpenCode's capture is a dump of its database, which the sample data has as a file.
    folders = [path for path in CAPTURES.glob("*/*/") if path != CAPTURES / "opencode/input"]
    text = "".join(lake.run("dataset", "--as", api, "--from", path) for path in [*folders, ROOT / "sample_data"])
    subprocess.run([SDK_PYTHON, CHECK, api], input=text, text=True, check=True)
    lines = [json.loads(line) for line in text.split("\n")[:-1]]
    for line in lines:
        check(line["messages"])
    assert len(lines) > 80
    assert sum("tools" in line for line in lines) >= 3


def texts(content):
    return content if isinstance(content, str) else "\n".join(part["text"] for part in content if "text" in part)


def read_claude_code(records):
    """The replies, the arguments and the results of a transcript."""
    blocks = [
        (record["type"], block)
        for record in records
        if record["type"] in {"user", "assistant"} and record["message"].get("model") != "<synthetic>"
        for block in record["message"]["content"]
        if isinstance(block, dict)
    ]
    results = {block["tool_use_id"]: texts(block["content"]) for _, block in blocks if block["type"] == "tool_result"}
    return (
        [block["text"] for role, block in blocks if role == "assistant" and block["type"] == "text"],
        {block["id"]: (block["input"], results.get(block["id"])) for _, block in blocks if block["type"] == "tool_use"},
    )


def read_codex(records):
    items = [record["payload"] for record in records if record["type"] == "response_item"]
    results = {item["call_id"]: texts(item["output"]) for item in items if "output" in item}
    calls = [item for item in items if item["type"] in {"function_call", "custom_tool_call"}]
    return (
        [texts(item["content"]) for item in items if item.get("role") == "assistant"],
        {
            call["call_id"]: (
                json.loads(call["arguments"]) if "arguments" in call else {"input": call["input"]},
                results.get(call["call_id"]),
            )
            for call in calls
        },
    )


def read_line(messages):
    results = {message["tool_call_id"]: message["content"] for message in messages if message["role"] == "tool"}
    calls = [call for message in messages for call in message.get("tool_calls", [])]
    return (
        [message["content"] for message in messages if message["role"] == "assistant" and message["content"]],
        {call["id"]: (json.loads(call["function"]["arguments"]), results[call["id"]]) for call in calls},
    )


@pytest.mark.parametrize(("agent", "read"), [("claude-code", read_claude_code), ("codex", read_codex)])
def test_the_texts_are_those_of_the_transcript(lake, agent, read):
    calls = 0
    for path in (CAPTURES / agent / "input").rglob("*.jsonl"):
        records = [json.loads(line) for line in path.read_text().splitlines()]
        # A sub-agent of Codex begins with a copy of its parent's history.
        if "subagent" in json.dumps(records[0].get("payload", {}).get("source")):
            continue
        lines = dataset(lake, "--from", path)
        found = read_line([message for line in lines for message in line["messages"]])
        assert found == read(records), path
        calls += len(found[1])
    assert calls >= 3


def test_parquet_has_the_same_conversations(sample):
    sample.run("dataset", "--as", "anthropic", "-o", sample.folder / "all.parquet")
    rows = pyarrow.parquet.read_table(sample.folder / "all.parquet").to_pylist()
    lines = dataset(sample, "--as", "anthropic", "--ids")
    assert [(row["run_id"], row["system"], json.loads(row["messages"])) for row in rows] == [
        (line["run_id"], line.get("system"), line["messages"]) for line in lines
    ]
    assert len(rows) > 10
