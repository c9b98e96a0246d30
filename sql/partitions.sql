SET timezone = 'UTC';
SET datestyle = 'ISO';
\set SHOW_CONTEXT never

CREATE TABLE events (id bigint PRIMARY KEY DEFAULT snowflake_id()) PARTITION BY RANGE (id);
CREATE TABLE events_default PARTITION OF events DEFAULT;
SELECT snowflake_create_partitions('events', '1 month', '2025-03-01', since => '2025-01-15');
SELECT snowflake_create_partitions('events', '1 month', '2025-03-01', since => '2025-01-15');
SELECT * FROM snowflake_partitions('events');
INSERT INTO events VALUES (snowflake_min_id('2025-02-01')), (DEFAULT) RETURNING tableoid::regclass;

SELECT snowflake_drop_partitions('events', 'infinity');
SELECT snowflake_drop_partitions('events', '2025-03-15');
SELECT count(*) FROM events;

ALTER TABLE events ALTER id SET DEFAULT snowflake_id() + 1;
SELECT * FROM snowflake_partitions('events');
DROP TABLE events;
