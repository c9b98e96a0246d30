
-- Initializes the state that is outside the catalogs. The C symbol has the version in its name, so that
-- a connection with an older library fails here, with advice, and not at some later definition.
DO $$
BEGIN
    CREATE FUNCTION snowflake_private.initialize_extension()
    RETURNS void AS 'MODULE_PATHNAME', 'snowflake_initialize_extension_1_3' LANGUAGE C;
EXCEPTION WHEN undefined_function THEN
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = 'this connection has loaded a snowflake library older than 1.3.0',
        HINT = 'Run the statement in a new connection. If the library is preloaded, restart the server first.';
END
$$;
SELECT snowflake_private.initialize_extension();
DROP FUNCTION snowflake_private.initialize_extension();
