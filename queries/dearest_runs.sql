-- The runs that cost the most.
SELECT run_id, format, title, started_at, calls, total_tokens, cost_usd
FROM runs
WHERE cost_usd IS NOT NULL
ORDER BY cost_usd DESC, run_id
LIMIT 10;
