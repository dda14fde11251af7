-- The share of each model's input that was read from a cache. input_tokens already includes the cache.
SELECT model,
       sum(input_tokens) AS input_tokens,
       coalesce(sum(cache_read_tokens), 0) AS cache_read_tokens,
       round(100 * CAST(coalesce(sum(cache_read_tokens), 0) AS double) / sum(input_tokens), 1) AS hit_percent
FROM usage
WHERE input_tokens > 0
GROUP BY model
ORDER BY input_tokens DESC, model;
