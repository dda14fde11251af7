-- The monthly bill of each project or service. Any label works the same way, such as labels->>'team'.
SELECT CAST(date_trunc('month', created_at) AS date) AS month,
       coalesce(labels->>'project', labels->>'service') AS project,
       count(*) AS calls,
       sum(cost_usd) AS cost_usd,
       count(*) - count(cost_usd) AS unpriced_calls
FROM usage
GROUP BY 1, 2
ORDER BY 1, 2;
