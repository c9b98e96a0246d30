SET timezone = 'UTC';
SET datestyle = 'ISO';

CREATE TABLE old (t timestamptz);
INSERT INTO old SELECT '2024-01-01' FROM generate_series(1, 5000);
INSERT INTO old VALUES ('2024-01-01 00:00:00.001'), ('2024-01-01 00:00:00.0029'), (NULL);

-- a full millisecond spills into the next, and pushes that one's rows along
SELECT created_at, node, min(sequence), max(sequence), count(*)
FROM (SELECT snowflake_backfill(t, 1023) OVER (ORDER BY t) AS id FROM old) ids, snowflake_parts(id)
GROUP BY 1, 2 ORDER BY 1;

SELECT snowflake_timestamp(snowflake_backfill(t, 1023, 0) OVER (ORDER BY t), 0)
FROM (VALUES (timestamptz '1985-10-26 01:21')) v (t);

-- a window that is scanned again gives the same IDs
SELECT count(DISTINCT id) FROM generate_series(1, 3) n,
LATERAL (SELECT n, snowflake_backfill(t, 1023) OVER (ORDER BY t) AS id FROM old) ids;

SELECT count(id) FROM (SELECT snowflake_backfill(t, 1023) OVER (ORDER BY t DESC) AS id FROM old) ids;
SELECT snowflake_backfill(t, 1023) OVER (PARTITION BY t ORDER BY t) FROM old;
SELECT snowflake_backfill('2022-12-31', 1023) OVER ();
SELECT snowflake_backfill('2024-01-01', 1024) OVER ();
SELECT snowflake_backfill('2024-01-01', 1023, 5) OVER ();
SELECT snowflake_backfill('2024-01-01', n) OVER () FROM generate_series(1023, 1022, -1) n;
SELECT snowflake_backfill('2092-09-06 15:47:35.551', 1023) OVER () FROM generate_series(1, 4097);
SELECT snowflake_node(snowflake_nextval()) AS node \gset
\set VERBOSITY sqlstate
SELECT snowflake_backfill('2024-01-01', :node) OVER ();
DROP TABLE old;
