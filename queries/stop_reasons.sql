-- Why Claude Code's replies ended. A field that no column holds can be read from the record itself.
SELECT body->'message'->>'stop_reason' AS stop_reason, count(*) AS lines
FROM documents
WHERE format = 'claude_code' AND record_type = 'assistant'
GROUP BY 1
ORDER BY lines DESC, 1;
