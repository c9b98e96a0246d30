SET timezone = 'UTC';
SET datestyle = 'ISO';

-- IDs published by Discord's API reference, Wikipedia ("Snowflake ID") and pgEdge's documentation
SELECT * FROM snowflake_parts(175928847299117063, snowflake_epoch('discord'));
SELECT * FROM snowflake_parts(1541815603606036480, snowflake_epoch(' Twitter '));
SELECT snowflake_timestamp(136169504773242881);

SELECT id, snowflake_timestamp(id), snowflake_node(id) AS node, snowflake_sequence(id) AS seq,
       snowflake_datacenter(id) AS dc, snowflake_machine(id) AS machine, snowflake_parts(id) IS NULL AS no_parts
FROM unnest('{0, 421889, 9223372036854775807, -1, -9223372036854775808, NULL}'::bigint[]) id;
SELECT bits, snowflake_datacenter(id, bits), snowflake_machine(id, bits)
FROM snowflake_compose('2024-01-01', 677, 0) id, unnest('{0, 3, 10}'::int[]) bits;
SELECT snowflake_machine(1, 11);

SELECT name, snowflake_timestamp(0, snowflake_epoch(name))
FROM unnest('{default, TWITTER, discord, unix}'::text[]) name;
SELECT snowflake_epoch('mastodon');
SELECT snowflake_timestamp(1, 1420070400);

-- the time zone changes only how the instant is shown
SET timezone = 'Asia/Kathmandu';
SELECT snowflake_timestamp(0), snowflake_min_id('2023-01-01 05:45');
SET timezone = 'UTC';

SELECT snowflake_compose('2016-04-30 11:18:25.7969', 32, 7, snowflake_epoch('discord'));
SELECT snowflake_compose('2092-09-06 15:47:35.551', 1023, 4095);
SELECT snowflake_compose('2092-09-06 15:47:35.552', 0, 0);
SELECT snowflake_compose('2022-12-31 23:59:59.999999', 0, 0);
SELECT snowflake_compose('infinity', 0, 0);
SELECT snowflake_compose('2024-01-01', 1024, 0);
SELECT snowflake_compose('2024-01-01', 0, -1);

SELECT t, snowflake_min_id(t), snowflake_max_id(t)
FROM unnest('{-infinity, 2022-12-31 23:59:59.999999, 2023-01-01, 2023-01-01 00:00:00.001999,
              2092-09-06 15:47:35.551, 2092-09-06 15:47:35.552, infinity}'::timestamptz[]) t;
SELECT snowflake_min_id('1999-12-31 23:59:59.9995', 0) >> 22 AS before_2000;
