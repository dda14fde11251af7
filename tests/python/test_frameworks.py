"""Real agent frameworks call a mock on loopback, and their own exporters write the spans.

RUNLAKE_TEST_FRAMEWORKS names the folder in which `.ci/run` installed them.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import Lake
from model_server import Mock

AGENTS = Path(__file__).parent / "frameworks"
INSTALLED = Path(os.environ["RUNLAKE_TEST_FRAMEWORKS"])
COMMANDS = {
    "pydantic_ai": [INSTALLED / "bin/python", AGENTS / "agents.py", "pydantic_ai"],
    "langgraph": [INSTALLED / "bin/python", AGENTS / "agents.py", "langgraph"],
    "vercel": [shutil.which("node"), AGENTS / "vercel.cjs"],
}
COUNTS = "input_tokens, output_tokens, cache_read_tokens, coalesce(cache_write_tokens, 0)"


@pytest.mark.parametrize("framework", COMMANDS)
def test_runlake_gives_what_the_mock_served(tmp_path, framework):
    (tmp_path / "otlp").mkdir()
    mock = Mock(tmp_path / "otlp")
    environment = {"MOCK": mock.url, "NODE_PATH": str(INSTALLED / "node_modules"), "LANGSMITH_TRACING": "false"}
    environment["OTEL_EXPORTER_OTLP_ENDPOINT"] = mock.url
    printed = subprocess.run(COMMANDS[framework], env=environment, stdout=subprocess.PIPE, check=True).stdout
    mock.shutdown()
    assert len(mock.served) == 4

    exports = [[tmp_path / "otlp"]]
    if printed:
        (tmp_path / "console.json").write_bytes(printed)
        exports += [[tmp_path / "console.json"], [tmp_path / "otlp", tmp_path / "console.json"]]
    for number, paths in enumerate(exports):
        lake = Lake(tmp_path / str(number))
        summary = json.loads(lake.run("ingest", "--format", "json", *paths))
        assert lake.rows(f"SELECT {COUNTS} FROM usage WHERE cost_usd > 0 ORDER BY 1") == mock.served, paths
        assert (summary["calls"], summary["unread"]) == (4, 0)
        assert lake.rows("SELECT name, count(*) FROM tool_calls GROUP BY 1") == [["tide", 2]]
        assert lake.rows("SELECT title, calls FROM runs") == [["When is high tide?", 2]] * 2
        turns = lake.rows(
            "SELECT role, content FROM messages JOIN runs USING (run_id) ORDER BY run_id, created_at, position"
        )
        assert [role for role, _ in turns] == ["user", "assistant", "tool", "assistant"] * 2
        assert turns[1][1].startswith("tide(") and "At six in Brest" in turns[2][1]


def test_litellms_payloads_and_spans_give_what_the_mock_served(tmp_path):
    (tmp_path / "otlp").mkdir()
    mock = Mock(tmp_path / "otlp")
    environment = {
        "MOCK": mock.url,
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    }
    environment |= {"OTEL_EXPORTER": "otlp_http", "OTEL_ENDPOINT": f"{mock.url}/v1/traces", "HF_HUB_OFFLINE": "1"}
    command = [INSTALLED / "bin/python", AGENTS / "gateway.py"]
    printed = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout
    mock.shutdown()
    payloads = [line.removeprefix("payload ") for line in printed.splitlines() if line.startswith("payload ")]
    (tmp_path / "payloads.log").write_text("\n".join(payloads))
    # One reply came from its cache, and one request failed.
    assert (len(mock.served), len(payloads)) == (5, 7)

    for number, names in enumerate([["payloads.log"], ["otlp", "payloads.log"], ["otlp"]]):
        lake = Lake(tmp_path / str(number))
        for name in names:
            lake.run("ingest", tmp_path / name)
        assert lake.rows("SELECT input_tokens, output_tokens FROM usage ORDER BY 1") == [
            call[:2] for call in mock.served
        ]
        assert lake.rows("SELECT status, error_kind FROM failed_calls") == [[429, "RateLimitError"]]
        if "payloads.log" in names:
            agrees = "labels->>'team' = 'tides' AND reported_cost_usd > 0 AND cost_usd > 0"
            assert lake.rows(f"SELECT {COUNTS} FROM usage WHERE {agrees} ORDER BY 1") == mock.served
            assert lake.rows("SELECT name, count(result_doc_id) FROM tool_calls GROUP BY 1") == [["tide", 2]]
