
-- Converting: whose rights are used.
--
-- The converter reads the catalogs with the caller's rights. Whatever can evaluate a stored
-- expression runs as the owner of that expression instead, in a security-restricted operation.
--
-- The search_path of its functions makes every name that they print qualified. They reach the
-- catalogs through indexes, starting from the keys, and the planner is held to that by OFFSET 0 and
-- by the Makefile's catalog_settings. Sets that are searched often are JSON objects, so that time
-- grows linearly.

CREATE FUNCTION snowflake_private.may_become(role oid)
RETURNS boolean AS 'MODULE_PATHNAME', 'snowflake_may_become'
LANGUAGE C STABLE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION snowflake_private.may_become(oid) IS 'whether the caller can act as the role';

CREATE FUNCTION snowflake_private.run_as(role regrole, statements text, search_path text DEFAULT '')
RETURNS text AS 'MODULE_PATHNAME', 'snowflake_run_as'
LANGUAGE C VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_private.run_as(regrole, text, text) IS
    'runs SQL as a role that the caller can act as, and returns its first value';

CREATE FUNCTION snowflake_private.acts_for(owner oid)
RETURNS boolean STABLE STRICT PARALLEL RESTRICTED
RETURN pg_has_role(owner, 'USAGE') AND snowflake_private.may_become(owner);
COMMENT ON FUNCTION snowflake_private.acts_for(oid) IS
    'whether the caller can alter this owner''s objects, and run their code as the owner';
