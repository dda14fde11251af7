-- How long calls take, where their source says.
SELECT model,
       count(duration_ms) AS timed_calls,
       percentile_disc(0.5) WITHIN GROUP (ORDER BY duration_ms) AS median_ms,
       percentile_disc(0.95) WITHIN GROUP (ORDER BY duration_ms) AS p95_ms
FROM usage
WHERE duration_ms IS NOT NULL
GROUP BY model
ORDER BY p95_ms DESC, model;
