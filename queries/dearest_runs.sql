-- The runs that cost the most together with their sub-agents. The calls, the tokens and cost_usd are the run's own.
SELECT run_id, format, title, started_at, calls, total_tokens, cost_usd, total_cost_usd
FROM runs
WHERE run_id = coalesce(root_run_id, run_id) AND coalesce(total_cost_usd, cost_usd) IS NOT NULL
ORDER BY coalesce(total_cost_usd, cost_usd) DESC, run_id
LIMIT 10;
