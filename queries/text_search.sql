-- The latest messages that mention a word. `runlake get DOC_ID` prints the whole record.
SELECT created_at, run_id, role, doc_id, left(content, 80) AS content
FROM messages
WHERE content ILIKE '%refund%'
ORDER BY created_at DESC NULLS LAST, doc_id, message_id
LIMIT 20;
