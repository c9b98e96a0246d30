\echo Use "CREATE EXTENSION snowflake" or "ALTER EXTENSION snowflake UPDATE" to load this file. \quit

-- This script runs as a superuser on behalf of anyone who may create a trusted extension, in a
-- schema where they may have put anything. So no name is looked up there.
SET LOCAL search_path = pg_catalog, pg_temp;

-- Privileges are set only on the objects that this script adds, so note those that exist.
SELECT set_config('snowflake_script.old_objects', coalesce(array_agg(objid), '{}')::text, true)
FROM pg_depend d JOIN pg_extension e ON (d.refclassid, d.refobjid) = (e.tableoid, e.oid)
WHERE e.extname = 'snowflake' AND d.deptype = 'e';
