"""These run in an environment that has the wheel installed."""

from pathlib import Path

import pytest
import runlake


@pytest.fixture(scope="session")
def sample_data():
    return Path(__file__).resolve().parents[2] / "sample_data"


@pytest.fixture(scope="session")
def sample(sample_data):
    return runlake.read(sample_data)
