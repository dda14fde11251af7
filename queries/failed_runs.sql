-- Runs that went wrong, latest first. A status is in its producer's own word.
SELECT started_at, format, run_id, status, title, error
FROM runs
WHERE outcome = 'failed' OR status IN ('failed', 'error', 'timed_out')
ORDER BY started_at DESC NULLS LAST, run_id
LIMIT 100;
