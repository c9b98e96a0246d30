
-- Privileges, for the objects that this script added. Those that it replaced keep what their
-- administrator gave them.
DO $$
DECLARE
    member record;
    installer regrole := (SELECT extowner FROM pg_extension WHERE extname = 'snowflake');
BEGIN
    FOR member IN
        SELECT o.identity, coalesce(p.proacl, c.relacl, n.nspacl) AS acl,
               CASE o.type WHEN 'view' THEN 'table' ELSE o.type END AS type
        FROM pg_depend d
        JOIN pg_extension e ON (d.refclassid, d.refobjid) = (e.tableoid, e.oid)
        CROSS JOIN pg_identify_object(d.classid, d.objid, 0) o
        LEFT JOIN pg_proc p ON (p.tableoid, p.oid) = (d.classid, d.objid)
        LEFT JOIN pg_class c ON (c.tableoid, c.oid) = (d.classid, d.objid)
        LEFT JOIN pg_namespace n ON (n.tableoid, n.oid) = (d.classid, d.objid)
        WHERE e.extname = 'snowflake' AND d.deptype = 'e'
          AND o.type IN ('function', 'view', 'sequence', 'schema')
          AND d.objid <> ALL (current_setting('snowflake_script.old_objects')::oid[])
    LOOP
        -- First undo whatever ALTER DEFAULT PRIVILEGES gave or took, then grant what is meant.
        EXECUTE format('REVOKE ALL ON %s %s FROM %s', member.type, member.identity,
                       concat_ws(', ', 'PUBLIC',
                                 (SELECT string_agg(grantee::regrole::text, ', ')
                                  FROM aclexplode(member.acl) WHERE grantee NOT IN (0, grantor))));
        EXECUTE format(CASE
            WHEN member.identity IN ('snowflake_private.status()', 'snowflake_private.backends()',
                                     'snowflake_private.cluster()')
                THEN 'GRANT EXECUTE ON FUNCTION %s TO pg_monitor'
            WHEN member.type = 'function' THEN 'GRANT EXECUTE ON FUNCTION %s TO PUBLIC'
            WHEN member.type = 'table' THEN 'GRANT SELECT ON %s TO pg_monitor'
            WHEN member.type = 'schema' THEN 'GRANT USAGE ON SCHEMA %s TO PUBLIC'
            -- pg_dump reads the mark, whoever runs it, and a restore by the database's owner sets it.
            WHEN member.identity = 'snowflake_private.mark'
                THEN 'GRANT SELECT ON SEQUENCE %s TO PUBLIC; '
                     'GRANT UPDATE ON SEQUENCE %1$s TO pg_database_owner'
            -- lastval() asks for this.
            WHEN member.identity = 'snowflake_private.last_id'
                THEN 'GRANT SELECT ON SEQUENCE %s TO PUBLIC'
        END, member.identity);
    END LOOP;

    -- A restore may also be run by another role that can create the extension.
    IF NOT has_sequence_privilege(installer, 'snowflake_private.mark', 'UPDATE') THEN
        EXECUTE format('GRANT UPDATE ON SEQUENCE snowflake_private.mark TO %s', installer);
    END IF;
END
$$;
