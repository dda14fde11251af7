-- Runs that made the same tool call three times or more. A reply ends with the tool and the start of its arguments.
SELECT run_id, left(request, 80) AS request, count(*) AS times, min(created_at) AS first_at
FROM (
    SELECT run_id, created_at, regexp_replace(content, '(?s)^.*\n', '') AS request
    FROM messages
    WHERE role = 'assistant' AND run_id IS NOT NULL AND content LIKE '%)'
) AS replies
WHERE request ~ '^[A-Za-z0-9_.:-]+\('
GROUP BY run_id, replies.request
HAVING count(*) >= 3
ORDER BY times DESC, first_at, run_id, 2
LIMIT 20;
