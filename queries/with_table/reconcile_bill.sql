-- A provider's costs beside ours, by UTC day and model. Run it with --table bill=FILE.csv.
-- The file needs the columns day, model and cost_usd; if it has other names, change the first query.
WITH billed AS (
    SELECT day::date AS day, model, sum(cost_usd::numeric) AS billed_usd FROM bill GROUP BY 1, 2
), counted AS (
    SELECT created_at::date AS day, model, sum(cost_usd) AS counted_usd, count(*) - count(cost_usd) AS unpriced_calls
    FROM usage
    WHERE model IN (SELECT model FROM billed)
      AND created_at::date BETWEEN (SELECT min(day) FROM billed) AND (SELECT max(day) FROM billed)
    GROUP BY 1, 2
), sides AS (
    SELECT day, model, billed_usd, NULL AS counted_usd, NULL AS unpriced_calls FROM billed
    UNION ALL
    SELECT day, model, NULL, counted_usd, unpriced_calls FROM counted
)
SELECT day,
       model,
       round(sum(billed_usd), 4) AS billed_usd,
       round(sum(counted_usd), 4) AS counted_usd,
       round(coalesce(sum(billed_usd), 0) - coalesce(sum(counted_usd), 0), 4) AS difference_usd,
       sum(unpriced_calls) AS unpriced_calls
FROM sides
GROUP BY day, model
ORDER BY difference_usd DESC, day, model;
