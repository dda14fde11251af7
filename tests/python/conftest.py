"""The real binary, named by RUNLAKE, on a scratch store."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


class Lake:
    def __init__(self, folder):
        self.folder = folder
        self.command = [os.environ["RUNLAKE"], "--store", folder / "store"]

    def run(self, *arguments, **options):
        return subprocess.run(
            [*self.command, *arguments], text=True, stdout=subprocess.PIPE, check=True, **options
        ).stdout

    def rows(self, query):
        return [list(row.values()) for row in json.loads(self.run("sql", "--format", "json", query))]

    def ingest(self, *records):
        self.run("ingest", "-", input="\n".join(map(json.dumps, records)))

    @contextmanager
    def serving(self, *arguments, **environment):
        """Gives the connection string that the server prints."""
        command = [*self.command, "serve", "--listen", "127.0.0.1:0", *arguments]
        with subprocess.Popen(command, text=True, stdout=subprocess.PIPE, env=environment) as server:
            self.server = server
            try:
                yield server.stdout.readline().strip()
            finally:
                server.kill()


@pytest.fixture
def lake(tmp_path):
    return Lake(tmp_path)


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("sample"))
    lake.run("ingest", ROOT / "sample_data")
    lake.run("view", "project_usage", "SELECT labels->>'project' AS project, cost_usd FROM usage")
    return lake


@pytest.fixture(scope="module")
def url(sample):
    with sample.serving("--statement-timeout", "60") as url:
        yield url


@pytest.fixture(params=sorted(ROOT.glob("queries/*.sql")), ids=lambda path: path.stem)
def query(request):
    return request.param.read_text()
