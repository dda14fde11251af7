-- The tools that return the most text. The model reads a result again in every later call of the run.
SELECT name, count(*) AS calls, sum(result_bytes) AS total_bytes, max(result_bytes) AS largest_bytes
FROM tool_calls
WHERE result_bytes IS NOT NULL
GROUP BY name
ORDER BY total_bytes DESC, name
LIMIT 20;
