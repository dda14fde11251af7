-- The latest prompts, replies and tool results that mention a word. Copy the file, and put your own word in both places.
WITH texts AS (
    SELECT created_at, run_id, role, doc_id, content FROM messages WHERE kind IN ('prompt', 'reply')
    UNION ALL
    SELECT created_at, run_id, 'tool', doc_id, result FROM tool_io
)
SELECT created_at, run_id, role, doc_id, substr(content, greatest(strpos(lower(content), 'refund') - 30, 1), 80) AS content
FROM texts
WHERE content ILIKE '%refund%'
ORDER BY created_at DESC NULLS LAST, doc_id, 5
LIMIT 20;
