-- The server needs snowflake.node_id, set to anything that leaves out 1023.
SELECT snowflake_lastval();

CREATE TABLE orders (id bigint PRIMARY KEY DEFAULT snowflake_nextval(), item text);
INSERT INTO orders (item) VALUES ('skis')
RETURNING id = snowflake_lastval() AS is_last,
          snowflake_timestamp(id) BETWEEN date_trunc('ms', now()) AND clock_timestamp() AS is_now;
COPY orders (item) FROM stdin;
boots
wax
\.
SELECT item FROM orders ORDER BY id;
DROP TABLE orders;

DISCARD PLANS;
SELECT snowflake_lastval() > 0 AS kept;
DISCARD ALL;
SELECT snowflake_lastval();

-- epochs: a sequence's OID, seconds, microseconds, the Unix epoch, the future
SELECT snowflake_nextval(1);
\set VERBOSITY sqlstate
SELECT snowflake_nextval(1672531200);
SELECT snowflake_nextval(1672531200000000);
SELECT snowflake_nextval(0);
SELECT snowflake_nextval(4000000000000);
\set VERBOSITY default
SELECT snowflake_nextval(NULL), snowflake_nextval(946684800000) > snowflake_nextval() AS larger;

-- bulk
SELECT snowflake_batch(0), array_dims(snowflake_batch(3)), snowflake_batch(NULL);
SELECT count(DISTINCT id), bool_and(id > previous) AS ascending
FROM (SELECT id, lag(id) OVER () FROM unnest(snowflake_batch(20000)) id) ids (id, previous);
SELECT count(DISTINCT id), bool_and(id > previous) AS ascending
FROM (SELECT id, lag(id) OVER () FROM snowflake_series(20000) id) ids (id, previous);
SELECT sum(last_id - first_id + 1), max(last_id) = snowflake_lastval() AS is_last
FROM snowflake_ranges(20000);
SELECT n, count(DISTINCT id) FROM generate_series(0, 2) n LEFT JOIN snowflake_series(n) id ON true
GROUP BY n ORDER BY n;
SELECT * FROM snowflake_ranges(0);
SELECT count(*) FROM (SELECT snowflake_series(1000000000) LIMIT 2) streamed;
SELECT snowflake_batch(-1);
SELECT snowflake_batch(10000001);
SELECT snowflake_series(1000000001);
SELECT snowflake_ranges(-9223372036854775807);

-- the setting is checked when it is set
ALTER SYSTEM SET snowflake.node_id = 1024;
ALTER SYSTEM SET snowflake.node_id = '9-3';
ALTER SYSTEM SET snowflake.node_id = '3:32';
ALTER SYSTEM SET snowflake.node_id = '32:0';
ALTER SYSTEM SET snowflake.node_id = 'seven';
ALTER SYSTEM SET snowflake.node_id = 'db1=1, DB1=2';
ALTER SYSTEM SET snowflake.node_id = 'db1=1-4, db2=4';
ALTER SYSTEM SET snowflake.node_id = 'db1=1, db2';
SELECT snowflake_reset('1, two');
SET snowflake.node_id = 7;
SET snowflake.nodeid = 7;
