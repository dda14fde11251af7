-- A table of costs beside all of ours, by UTC day and model. Run it with --table bill=FILE.csv.
-- The file needs the columns day, model and cost_usd. `runlake reconcile` reads providers' own files, and says why they differ.
WITH billed AS (
    SELECT day::date AS day, model, sum(cost_usd::numeric) AS billed_usd FROM bill GROUP BY 1, 2
), counted AS (
    -- A bill may name a model as the price data does, and `price_source` ends with that name.
    SELECT created_at::date AS day, coalesce(own.model, listed.model, usage.model) AS model,
           sum(cost_usd) AS counted_usd, count(*) - count(cost_usd) AS unpriced_calls
    FROM usage
    LEFT JOIN (SELECT DISTINCT model FROM billed) AS own ON own.model = usage.model
    LEFT JOIN (SELECT DISTINCT model FROM billed) AS listed ON listed.model = substring(price_source FROM '/([^,]+)')
    WHERE created_at::date BETWEEN (SELECT min(day) FROM billed) AND (SELECT max(day) FROM billed)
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
