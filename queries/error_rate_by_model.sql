-- The share of each model's requests that failed. Each retry is a request.
SELECT model, count(*) AS requests, sum(failed) AS failed, round(100.0 * sum(failed) / count(*), 1) AS percent
FROM (SELECT model, 0 AS failed FROM usage UNION ALL SELECT model, 1 FROM failed_calls) AS requests
GROUP BY model
ORDER BY percent DESC, requests DESC, model;
