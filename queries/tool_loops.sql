-- Runs that called one tool with the very same arguments three times or more.
SELECT run_id, left(name || '(' || arguments || ')', 80) AS request, count(*) AS times, min(created_at) AS first_at
FROM tool_io
WHERE run_id IS NOT NULL AND arguments <> '"[pruned]"'
GROUP BY format, run_id, name, arguments
HAVING count(*) >= 3
ORDER BY times DESC, first_at, run_id, request
LIMIT 20;
