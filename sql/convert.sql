SET default_transaction_isolation = 'read committed';
CREATE SCHEMA shop;
CREATE TABLE shop.users (id serial PRIMARY KEY, name text);
CREATE TABLE shop.bugs (id serial PRIMARY KEY, owner integer REFERENCES shop.users, user_id integer);
CREATE VIEW shop.names AS SELECT id, name FROM shop.users;
INSERT INTO shop.users (name) VALUES ('old');
CREATE VIEW shop_columns AS
SELECT attrelid::regclass::text AS relation, attname, atttypid::regtype, pg_get_expr(adbin, adrelid) AS "default"
FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
WHERE relnamespace = 'shop'::regnamespace AND relkind IN ('r', 'v') AND attnum > 0 AND attname <> 'name'
ORDER BY relname, attnum;

SELECT kind, object FROM snowflake_convert_schema('shop', dry_run => true, exclude => '{shop.bugs}')
WHERE kind IN ('suspect', 'narrow', 'skipped');

-- a refusal
ALTER TABLE shop.users ADD CONSTRAINT small CHECK (id < 1000000);
\set VERBOSITY terse
SELECT snowflake_convert('shop.users', 'id');
\set VERBOSITY default
ALTER TABLE shop.users DROP CONSTRAINT small;

CREATE TABLE conversion AS
SELECT * FROM snowflake_convert_schema('shop', exclude => '{shop.bugs}', widen => '{suspects}') WITH ORDINALITY;
TABLE shop_columns;
INSERT INTO shop.names (name) VALUES ('new') RETURNING id > 2 ^ 53 AS is_snowflake;

DELETE FROM shop.users WHERE name = 'new';
DO $$
BEGIN
    EXECUTE (SELECT string_agg(undo, ' ' ORDER BY ordinality DESC) FROM conversion);
END
$$;
TABLE shop_columns;
INSERT INTO shop.names (name) VALUES ('next') RETURNING id;

SET client_min_messages = warning;
DROP SCHEMA shop CASCADE;
DROP TABLE conversion;
