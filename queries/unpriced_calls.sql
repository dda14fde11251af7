-- What the cost totals leave out. Add [[prices]] to the store's settings.toml, then run `runlake rebuild`.
SELECT format, provider, model, count(*) AS calls, sum(total_tokens) AS total_tokens
FROM usage
WHERE cost_usd IS NULL
GROUP BY 1, 2, 3
ORDER BY calls DESC, 1, 2, 3;
