-- Plans differ between versions, so this checks only whether the key is used, and the results.
SET timezone = 'UTC';
SET datestyle = 'ISO';
SET enable_seqscan = off;
SET enable_bitmapscan = off;
SET enable_sort = off;

CREATE TABLE dated (id bigint PRIMARY KEY);
INSERT INTO dated
SELECT snowflake_min_id(timestamptz '2025-01-01' + n * interval '1 min') FROM generate_series(0, 9999) n;
ANALYZE dated;

CREATE FUNCTION try(query text, OUT uses_key boolean, OUT result text, OUT same_without_help boolean)
LANGUAGE plpgsql AS $$
DECLARE
    plan text;
    plain text;
BEGIN
    query := replace(query, '#', 'snowflake_timestamp(id)');
    SET LOCAL snowflake.enable_time_rewrite = on;
    EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO plan;
    EXECUTE query INTO result;
    SET LOCAL snowflake.enable_time_rewrite = off;
    EXECUTE query INTO plain;
    uses_key := plan ~ 'Index Cond|Backward';
    same_without_help := result = plain;
END
$$;

SELECT query, t.* FROM (VALUES
    ($$SELECT count(*) FROM dated WHERE # >= '2025-01-07 22:00'$$),
    ($$SELECT count(*) FROM dated WHERE #::date = '2025-01-03'$$),
    ($$SELECT count(*) FROM dated WHERE date_trunc('hour', #) = '2025-01-02 05:00'$$),
    ($$SELECT count(*) FROM dated WHERE # <> '2025-01-02'$$),
    ($$SELECT # FROM dated ORDER BY # DESC LIMIT 1$$),
    ($$SELECT max(#) FROM dated$$),
    ($$SELECT count(*) FROM dated JOIN unnest('{2025-01-02, 2025-01-03}'::date[]) d ON # = d$$)
) AS queries (query), try(query) t;

-- the other layout's decoder
ALTER TABLE dated ALTER id SET DEFAULT snowflake53_id();
SELECT snowflake_timestamp(id) FROM dated;

DROP TABLE dated;
DROP FUNCTION try;
