-- One run's messages in order. This picks the dearest run; write run_id = '...' for another.
SELECT row_number() OVER (ORDER BY position, message_id) AS position, created_at, role, kind, left(content, 80) AS content
FROM messages
WHERE run_id = (SELECT run_id FROM runs ORDER BY cost_usd DESC NULLS LAST, run_id LIMIT 1)
ORDER BY 1;
