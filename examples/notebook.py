"""A tour of the Python module. Run it from the project's folder, or cell by cell in an editor."""

# %% Read some logs into a temporary store. `runlake.open(".runlake")` gives one that stays.
import duckdb
import runlake

store = runlake.read("sample_data")

# %% The cost table, with its notes. As the last line of a cell, a result shows itself.
print(store.usage(by=["month", "provider"]))

# %% In pandas, money is a float.
calls = store.sql("SELECT * FROM usage").to_pandas()
print(
    f"{len(calls)} calls cost ${calls.cost_usd.sum():.2f}, or ${(calls.cost_usd * 0.85).sum():.2f} after the discount"
)

# %% Polars and DuckDB keep it exact.
dear = store.sql("SELECT model, run_id, cost_usd FROM usage WHERE cost_usd > $1", [0.1])
print(dear.to_polars().group_by("model").len())
print(duckdb.sql("SELECT model, sum(cost_usd) FROM dear GROUP BY model"))

# %% Responses go straight in: as dicts, or as the objects of an SDK.
response = {
    "id": "chatcmpl-8c1f0b7e2d4a49c6a3b5",
    "object": "chat.completion",
    "created": 1784534400,
    "model": "gpt-4o",
    "usage": {"prompt_tokens": 1000, "completion_tokens": 100},
}
print(store.ingest(response, labels={"team": "search"}))
