"""Writes `rates.json` and `LICENSE` from the installed `genai-prices`: figures and matching rules, and no prose.

pip install --upgrade genai-prices && python3 crates/core/prices/snapshot.py
"""

import dataclasses
import json
from datetime import UTC, date, datetime, time
from decimal import Decimal
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from genai_prices.data import providers
from genai_prices.types import ModelPrice

HERE = Path(__file__).parent
LEFT_OUT = {"description", "price_comments", "pricing_urls", "extractors", "context_window", "deprecated"}


def plain(value: object) -> object:
    """`value` as the published JSON has it."""
    if isinstance(value, ModelPrice):
        value = vars(value)
    elif dataclasses.is_dataclass(value):
        value = {field.name.rstrip("_"): getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {name: plain(inner) for name, inner in value.items() if inner is not None and name not in LEFT_OUT}
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, Decimal):
        return float(value)
    return value.isoformat() if isinstance(value, date | time) else value


def provider_lines(provider: dict[str, Any]) -> str:
    """One model to a line, so that a change of rates is a small diff."""
    models = [{name: value for name, value in model.items() if name != "name"} for model in provider.pop("models")]
    return compact(provider)[:-1] + ',"models":[\n' + ",\n".join(map(compact, models)) + "]}"


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def main() -> None:
    package = distribution("genai-prices")
    head = compact({"source": f"genai-prices {package.version}", "date": datetime.now(UTC).date().isoformat()})
    body = ",\n".join(map(provider_lines, json.loads(compact(plain(providers)))))
    (HERE / "rates.json").write_text(f'{head[:-1]},"providers":[\n{body}]}}\n')
    (HERE / "LICENSE").write_text(package.read_text("licenses/LICENSE") or "")


if __name__ == "__main__":
    main()
