
-- What only a new install creates.

-- Some schema tools create every schema before any extension. An empty one is replaced, and not
-- adopted, since its owner could drop or replace what is in it.
DO $$
BEGIN
    IF to_regnamespace('snowflake_private') IS NOT NULL THEN
        DROP SCHEMA snowflake_private RESTRICT;
    END IF;
EXCEPTION WHEN dependent_objects_still_exist THEN
    RAISE duplicate_schema USING
        MESSAGE = 'schema "snowflake_private" already exists and is not empty',
        HINT = 'The extension needs that name. Rename the schema.';
END
$$;
CREATE SCHEMA snowflake_private;
COMMENT ON SCHEMA snowflake_private IS 'the snowflake extension''s own objects';

CREATE SEQUENCE snowflake_private.mark;
COMMENT ON SEQUENCE snowflake_private.mark IS
    'a time, in nanoseconds since 1970, that no ID of this database is stamped after';
SELECT pg_extension_config_dump('snowflake_private.mark', '');

CREATE UNLOGGED SEQUENCE snowflake_private.last_id MINVALUE 0 CYCLE;
COMMENT ON SEQUENCE snowflake_private.last_id IS 'how lastval() learns of an ID';
