-- Tokens and cost for each UTC day and model. Calls without a time have a null day.
SELECT CAST(created_at AS date) AS day,
       model,
       count(*) AS calls,
       sum(input_tokens) AS input_tokens,
       sum(output_tokens) AS output_tokens,
       sum(cost_usd) AS cost_usd,
       count(*) - count(cost_usd) AS unpriced_calls
FROM usage
GROUP BY 1, 2
ORDER BY 1, 2;
