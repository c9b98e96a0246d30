
-- Converting: tables and sequences that Citus has copied to other nodes.

CREATE FUNCTION snowflake_private.is_on_citus_nodes(rel regclass)
RETURNS boolean
LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF to_regclass('pg_catalog.pg_dist_object') IS NULL THEN
        RETURN false;
    END IF;
    RETURN EXISTS (SELECT FROM pg_dist_object WHERE (classid, objid) = ('pg_class'::regclass, rel));
END
$$;
COMMENT ON FUNCTION snowflake_private.is_on_citus_nodes(regclass) IS
    'whether Citus has copied the relation to its other nodes';

-- Citus cannot alter an identity or a distribution key, or widen a serial. It could widen other columns,
-- but neither the trials nor the check of the result see its shards.
CREATE FUNCTION snowflake_private.check_citus_tables(
    subject text, columns snowflake_private.involved_column[])
RETURNS void
LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    reasons text;
BEGIN
    IF to_regclass('pg_catalog.pg_dist_partition') IS NULL THEN
        RETURN;
    END IF;
    SELECT string_agg(format('Column %s %s.', label, reason), E'\n') INTO reasons
    FROM unnest(columns) c
    JOIN pg_catalog.pg_dist_partition ON logicalrelid = rel
    JOIN pg_attribute a ON (a.attrelid, a.attnum) = (c.rel, c.attnum)
    CROSS JOIN LATERAL (SELECT CASE
        WHEN attidentity <> '' AND (is_key OR is_narrow)
            THEN 'is an identity. First drop that with citus.enable_ddl_propagation off, as Citus cannot '
                 'undistribute a table that has one'
        WHEN is_narrow THEN 'must be widened'
        WHEN is_converted OR NOT is_key THEN NULL
        WHEN NOT citus_is_coordinator() THEN 'can be changed only on the coordinator'
        WHEN column_to_column_name(rel, partkey) = a.attname THEN 'is the distribution key'
        END) AS found (reason)
    WHERE reason IS NOT NULL AND is_root;
    IF reasons IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('cannot convert %s while Citus manages its tables', subject), DETAIL = reasons,
            HINT = 'Call undistribute_table(name, cascade_via_foreign_keys => true) for those tables, '
                   'convert, and distribute them again.';
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_private.check_citus_tables(text, snowflake_private.involved_column[]) IS
    'raises an error if a table of Citus needs more than a new default for an ordinary column';
