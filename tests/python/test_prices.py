"""Generated calls over every model, tier and medium of the snapshot, priced by runlake and by the Python package."""

import json
import random
from datetime import UTC, datetime, timedelta
from importlib.metadata import version

import pytest
from conftest import ROOT
from genai_prices import Usage, calc_price

SNAPSHOT = json.loads((ROOT / "crates/core/prices/rates.json").read_text())
ATTRIBUTES = {
    "input_tokens": "gen_ai.usage.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
    "cache_read_tokens": "gen_ai.usage.cache_read.input_tokens",
    "cache_write_tokens": "gen_ai.usage.cache_write.input_tokens",
    "cache_write_1h_tokens": "anthropic.usage.cache_creation.ephemeral_1h_input_tokens",
    "output_reasoning_tokens": "gen_ai.usage.reasoning.output_tokens",
    "web_searches": "gen_ai.usage.details.web_search_requests",
    **{
        f"{side}_{medium}_tokens": f"gen_ai.usage.{medium}.{side}_tokens"
        for side in ("input", "output")
        for medium in ("audio", "image", "video")
    },
}


def counts(rng, media):
    """Up to 400,000 tokens in, so that some calls are in a long-context tier. Only text is cached or reasoned."""
    parts = {name: rng.randrange(1, 30_000) for name in ATTRIBUTES if "_".join(name.split("_")[:2]) in media}
    read, written, hour, reasoning = (rng.randrange(1, 50_000) for _ in range(4))
    of_media = {side: sum(count for name, count in parts.items() if name.startswith(side)) for side in ("in", "out")}
    overlaps = {f"cache_{name.split('_')[1]}_read_tokens": 0 for name in parts if name.startswith("input")}
    return overlaps | {
        **parts,
        "input_tokens": rng.randrange(1, 250_000) + read + written + hour + of_media["in"],
        "output_tokens": rng.randrange(1, 9_000) + reasoning + of_media["out"],
        "cache_read_tokens": read,
        "cache_write_tokens": written + hour,
        "cache_write_1h_tokens": hour,
        "output_reasoning_tokens": reasoning,
        "web_searches": rng.randrange(2),
    }


def calls(rng):
    """For each model: standard calls, one for each medium with a rate, and one for each listed tier."""
    for provider in SNAPSHOT["providers"]:
        for model in provider["models"]:
            text = json.dumps(model)
            media = [f"{side}_{medium}" for side in ("input", "output") for medium in ("audio", "image", "video")]
            media = [medium for medium in media if f'"{medium}_mtok"' in text]
            cases = [({}, "2025-01-01", []), ({}, "2026-10-01", []), *(({}, "2026-01-01", [one]) for one in media)]
            for variant in model.get("price_variants", []):
                if variant["prices"] and variant["when"].keys() <= {"processing", "service_tier", "speed"}:
                    cases.append(
                        (variant["when"], variant.get("constraint", {}).get("start_date", "2026-01-01"), media)
                    )
            for context, first_day, media in cases:
                time = datetime.fromisoformat(first_day).replace(tzinfo=UTC) + timedelta(minutes=rng.randrange(130_000))
                yield provider["id"], model["id"], context, time, counts(rng, media)


def span(number, provider, model, context, time, usage):
    fields = {"gen_ai.operation.name": "chat", "gen_ai.provider.name": provider, "gen_ai.request.model": model}
    for tier in context.values():
        fields["openai.response.service_tier"] = tier
    attributes = [{"key": key, "value": {"stringValue": value}} for key, value in fields.items()]
    attributes += [
        {"key": ATTRIBUTES[name], "value": {"intValue": usage[name]}} for name in usage if name in ATTRIBUTES
    ]
    one = {"traceId": f"{number + 1:032x}", "spanId": "1", "startTimeUnixNano": int(time.timestamp()) * 10**9}
    return {"resourceSpans": [{"scopeSpans": [{"spans": [{**one, "attributes": attributes}]}]}]}


def long_context_factor(model, provider, time, usage):
    """The data lacks the rates of Bedrock's global profiles for long contexts, which are raised as at Anthropic."""
    if provider == "anthropic":
        model = model.removeprefix("global.anthropic.").split("-v1")[0]
    tokens = {name: 0 if name == "web_searches" else count for name, count in usage.items()}

    def price(share):
        scaled = Usage(**{name: count * share for name, count in tokens.items()})
        return float(calc_price(scaled, model, provider_id=provider, genai_request_timestamp=time).total_price) / share

    return price(1) / price(1 / 16)


def test_the_snapshot_is_of_the_installed_package():
    assert SNAPSHOT["source"] == f"genai-prices {version('genai-prices')}"


def test_costs_agree(lake):
    generated = list(calls(random.Random(1)))
    lake.ingest(*(span(number, *call) for number, call in enumerate(generated)))
    rows = lake.rows("SELECT cost_usd::double, flags FROM usage ORDER BY run_id")
    compared, wrong = set(), []
    for (provider, model, context, time, usage), (cost, flags) in zip(generated, rows, strict=True):
        try:
            theirs = calc_price(
                Usage(**usage), model, provider_id=provider, genai_request_timestamp=time, price_context=context or None
            )
        except LookupError:
            # Some ids are no name that their own rule matches.
            continue
        compared.add((provider, model))
        expected = 0 if model.endswith(":free") else float(theirs.total_price)
        if model.startswith("global.anthropic."):
            expected *= long_context_factor(model, "anthropic", time, usage) / long_context_factor(
                model, "aws", time, usage
            )
        units = [unit for unit, price in vars(theirs.model_price).items() if price]
        if units and all(unit.endswith(("_hours", "_mchars", "_kpages", "_messages_kcount")) for unit in units):
            expected = None
        if cost != pytest.approx(expected, abs=1e-9):
            wrong.append((provider, model, context, str(time), cost, expected, flags))
    assert not wrong, "\n".join(map(str, wrong))
    assert len(compared) > 0.95 * sum(len(provider["models"]) for provider in SNAPSHOT["providers"])
