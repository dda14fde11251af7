-- The tools that runs wait for the longest, and how often each fails.
SELECT name,
       count(*) AS calls,
       count(*) FILTER (WHERE is_error) AS errors,
       round(avg(duration_ms)) AS mean_ms,
       max(duration_ms) AS longest_ms
FROM tool_calls
WHERE duration_ms IS NOT NULL
GROUP BY name
ORDER BY mean_ms DESC, name
LIMIT 20;
