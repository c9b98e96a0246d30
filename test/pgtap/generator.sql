-- One session's view of the generator, on a new server with node ID 1.
SELECT plan(14);

SELECT results_eq('SELECT node_ids, node_count, capacity_per_second, ids_issued, waits, mark,
                          exhausted_at, lease_seconds_left, registry_error FROM snowflake_status',
                  $$VALUES ('1', 1, 4096000::bigint, 0::bigint, 0::bigint, NULL::timestamptz,
                            '2092-09-06 15:47:35.551+00'::timestamptz, NULL::float8, NULL)$$,
                  'status before the first ID');
SELECT is_empty('TABLE snowflake_backends', 'no session has generated');
SELECT is_empty('TABLE snowflake_cluster', 'there is no registry');

SELECT snowflake_nextval() AS id \gset
SELECT is(snowflake_node(:id), 1, 'the node comes from the setting');
SELECT is(snowflake_lastval(), :id, 'lastval is the last ID');
SELECT results_eq('SELECT pid, last_id, ids_issued FROM snowflake_backends',
                  format('VALUES (pg_backend_pid(), %s, 1::bigint)', :id), 'the session has a slot');
SELECT ok(mark > snowflake_timestamp(:id), 'the mark is ahead of the ID') FROM snowflake_status;

SELECT snowflake_batch(50000) AS batch \gset
SELECT is(snowflake_lastval(), (:'batch'::bigint[])[50000], 'lastval follows a batch');
SELECT is(ids_issued, 50001::bigint, 'IDs are counted') FROM snowflake_status;
SELECT is((s.waits, s.wait_seconds), (b.waits, b.wait_seconds), 'the totals add up the slots')
FROM snowflake_status s, snowflake_backends b;

SELECT snowflake_series(100) AS id LIMIT 1 \gset
SELECT is(snowflake_lastval(), :id, 'lastval is the last row that a series returned');

SELECT snowflake_nextval(snowflake_epoch('discord')) AS id, now() AS began \gset
SELECT ok(snowflake_timestamp(:id, snowflake_epoch('discord'))
          BETWEEN date_trunc('ms', :'began'::timestamptz) AND now(), 'a custom epoch gives true time');

SELECT snowflake_compose(now() + '1 min', 700, 0, snowflake_epoch('twitter')) AS id \gset
SELECT snowflake_advance(:id, snowflake_epoch('twitter'));
SELECT cmp_ok(snowflake_nextval(snowflake_epoch('twitter')), '>', :id, 'advance takes an epoch');
SELECT cmp_ok(clock_lead_seconds, '>', 0::float8, 'the lead shows') FROM snowflake_status;

SELECT * FROM finish();
