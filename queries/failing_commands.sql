-- The shell commands that failed most often.
SELECT command, count(*) FILTER (WHERE is_error) AS failures, count(*) AS calls
FROM tool_io
WHERE command IS NOT NULL
GROUP BY command
HAVING bool_or(is_error)
ORDER BY failures DESC, calls DESC, command
LIMIT 20;
