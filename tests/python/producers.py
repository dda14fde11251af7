"""Loads a file with the library whose format it is, and prints what that library makes of it."""

import json
import sys
from pathlib import Path

library, text = sys.argv[1], Path(sys.argv[2]).read_bytes().decode()
if library == "korchestrator":
    from korchestrator import AgentState, from_json, to_json

    for line in text.split("\n")[:-1]:
        print(to_json(from_json(line, AgentState)))
else:
    from griptape.structures import Agent

    runs = Agent.from_json(text).conversation_memory.runs
    print(json.dumps([[run.id, run.input.value, run.output.value] for run in runs]))
