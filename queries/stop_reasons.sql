-- Why calls ended, in each provider's own word.
SELECT stop_reason, count(*) AS calls
FROM usage
GROUP BY stop_reason
ORDER BY calls DESC, stop_reason;
