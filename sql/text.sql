-- the base32 pair is published by odan/tsid
SELECT id, snowflake_encode(id) AS base32, snowflake_encode(id, ' Base62 ') AS base62
FROM unnest('{0, 61, 388400145978465528, 9223372036854775807}'::bigint[]) id;
SELECT snowflake_encode(-1);
SELECT snowflake_encode(1, 'hex');

SELECT typed, snowflake_decode(typed)
FROM unnest(ARRAY['0ARYZVZXW377R', '0aryzvzxw377r', ' oARY-ZVZX-W377R ', '000000000Ii1L']) typed;
SELECT snowflake_decode('AzL8n0Y58m7', 'base62');
SELECT snowflake_decode('');
SELECT snowflake_decode('0ARYZVZXW377');
SELECT snowflake_decode(repeat('0', 100000));
SELECT snowflake_decode('0ARYZVZXW377U');
SELECT snowflake_decode('0ARYZV ZXW377R');
SELECT snowflake_decode('8000000000000');
SELECT snowflake_decode('AzL8n0Y58m8', 'base62');
SELECT snowflake_decode('AzL8n-0Y58m7', 'base62');

\set key '''\\x000102030405060708090a0b0c0d0e0f'''
SELECT token, snowflake_decrypt(token, :key), snowflake_decrypt(token, sha256('other')) AS wrong_key
FROM snowflake_encrypt(388400145978465528, :key) token;
SELECT count(snowflake_decrypt(token, :key)) AS verified
FROM unnest(ARRAY['', 'short', repeat('0', 22), repeat('z', 22), repeat('0', 23), repeat('!', 22)]) token;
SELECT snowflake_encrypt(1, 'secret');
SELECT snowflake_decrypt('', 'secret');
SELECT snowflake_encrypt(-1, :key);

-- a key, and its size, may change from row to row
SELECT bool_and(snowflake_decrypt(snowflake_encrypt(n, key), key) = n) AS round_trip,
       count(DISTINCT snowflake_encrypt(1, key)) AS keys
FROM generate_series(0, 59) n, substr(sha256((n % 6)::text::bytea), 1, 16 + n % 6 / 3 * 16) key;
