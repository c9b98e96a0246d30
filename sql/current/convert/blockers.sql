
-- Converting: what stands in the way. Each check returns a sentence for each blocker.

-- A call that names no epoch accepts the one that a column has.
CREATE FUNCTION snowflake_private.has_other_layout(c snowflake_private.involved_column, wanted bigint)
RETURNS boolean IMMUTABLE PARALLEL SAFE
RETURN c.is_key AND c.is_converted AND CASE wanted WHEN @default_epoch@
    THEN snowflake_private.bits_of(c.layout) <> 64 ELSE c.layout IS DISTINCT FROM wanted END;
COMMENT ON FUNCTION snowflake_private.has_other_layout(snowflake_private.involved_column, bigint) IS
    'whether the column is a key that gets other IDs than those that are wanted';

CREATE FUNCTION snowflake_private.is_in_use(rel regclass)
RETURNS boolean AS 'MODULE_PATHNAME', 'snowflake_is_in_use'
LANGUAGE C STABLE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION snowflake_private.is_in_use(regclass) IS
    'whether this session has a query open on the relation, or trigger events pending';

CREATE FUNCTION snowflake_private.column_blockers(
    columns snowflake_private.involved_column[], wanted bigint)
RETURNS SETOF text
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
@catalog_settings@
AS $$
    SELECT message
    FROM unnest(columns) c
    JOIN pg_class t ON t.oid = c.rel
    JOIN pg_attribute a ON (a.attrelid, a.attnum) = (c.rel, c.attnum)
    CROSS JOIN LATERAL (SELECT is_narrow OR is_key AND NOT is_converted) AS facts (is_altered)
    CROSS JOIN LATERAL unnest(ARRAY[
        CASE WHEN is_altered AND NOT snowflake_private.acts_for(relowner)
             THEN format('You do not own table %s.', rel) END,
        CASE WHEN is_altered AND rel < 16384 THEN format('%s is a system catalog.', rel) END,
        CASE WHEN is_altered AND pg_is_other_temp_schema(relnamespace)
             THEN format('%s is a temporary table of another session.', rel) END,
        CASE WHEN wide_type = 'bigint[]'::regtype AND NOT is_key
                  OR is_narrow AND wide_type = 'bigint'::regtype
                  OR base_type = 'bigint'::regtype THEN NULL
             WHEN type = base_type
                 THEN format('Column %s has type %s, not smallint, integer or bigint.', label, type)
             ELSE format('Column %s has type %s, a domain over %s, and widening it would lose the '
                         'domain''s rules. Give it a domain over bigint.', label, type, base_type) END,
        CASE WHEN is_key AND attgenerated <> '' THEN format('Column %s is a generated column.', label) END,
        CASE WHEN is_target AND NOT is_root
             THEN format('Column %s is inherited. Convert the parent table.', label) END,
        CASE WHEN snowflake_private.has_other_layout(c, wanted)
             THEN format('Column %s already gets IDs in another epoch or layout, from %s. To change that, '
                         'drop the default first.', label, coalesce(default_text, 'domain ' || type)) END,
        CASE WHEN is_narrow AND attinhcount > 1
             THEN format('Column %s is inherited from several tables.', label) END,
        CASE WHEN is_narrow AND relkind = 'f' THEN format('%s is a foreign table.', rel) END,
        CASE WHEN is_narrow AND reloftype <> 0 THEN format('%s is a typed table.', rel) END,
        CASE WHEN is_narrow AND NOT has_schema_privilege(relowner, relnamespace, 'USAGE')
             THEN format('The owner of %s may not use its schema.', rel) END,
        CASE WHEN is_narrow AND EXISTS (SELECT FROM pg_depend
                                        WHERE (classid, objid, objsubid)
                                              = ('pg_class'::regclass, rel, c.attnum)
                                          AND refobjid = rel AND deptype = 'i')
             THEN format('Column %s is part of a partition key, whose type cannot change.', label) END,
        -- One statement rewrites a table and its children, and it can run as only one owner.
        (SELECT min(CASE WHEN inhdetachpending THEN format('%s is being detached.', rel)
                         WHEN is_narrow AND p.relowner <> t.relowner
                         THEN format('%s has another owner than its parent, %s. Give both one owner.', rel,
                                     p.oid::regclass) END)
         FROM pg_inherits JOIN pg_class p ON p.oid = inhparent WHERE inhrelid = rel AND NOT is_root)
    ]) AS message
    WHERE message IS NOT NULL
$$;
COMMENT ON FUNCTION snowflake_private.column_blockers(snowflake_private.involved_column[], bigint) IS
    'the columns that cannot be altered';

CREATE FUNCTION snowflake_private.relation_blockers(locks snowflake_private.lock[])
RETURNS SETOF text
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
@catalog_settings@
AS $$
    SELECT format(message, c.oid::regclass, relowner::regrole)
    FROM unnest(locks) l JOIN pg_class c ON (c.tableoid, c.oid) = (l.classid, l.objid)
    CROSS JOIN LATERAL (SELECT CASE
        WHEN relkind IN ('i', 'I') THEN (
            SELECT 'Index %s is not valid. Drop it, or complete it.' FROM pg_index
            WHERE indexrelid = c.oid AND NOT indisvalid)
        WHEN snowflake_private.is_in_use(c.oid)
            THEN '%s has an open cursor or pending trigger events in this transaction.'
        -- Whoever first uses a partition key evaluates its constant parts.
        WHEN relkind = 'p' AND pg_get_userbyid(relowner) <> current_user AND EXISTS (
                SELECT FROM pg_depend WHERE (classid, objid, objsubid) = (c.tableoid, c.oid, 0)
                  AND refclassid = ANY ('{pg_proc, pg_operator, pg_type}'::regclass[]))
            THEN 'The partition key of %s runs code of its owner. Convert it after SET ROLE %s.'
        END OFFSET 0) AS found (message)
    WHERE message IS NOT NULL
$$;
COMMENT ON FUNCTION snowflake_private.relation_blockers(snowflake_private.lock[]) IS
    'the relations that the conversion must touch, and cannot';

CREATE FUNCTION snowflake_private.storage_blockers(
    columns snowflake_private.involved_column[], sequences snowflake_private.old_sequence[])
RETURNS SETOF text
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
@catalog_settings@
AS $$
    -- A row type can be within an array, a domain, a range or another row type, to any depth.
    WITH RECURSIVE holder (rel, type, stored_in) AS (
        SELECT rel, reltype, NULL::text COLLATE "C"
        FROM unnest(columns) JOIN pg_class ON oid = rel WHERE is_narrow
        UNION
        SELECT h.rel, next.*
        FROM holder h CROSS JOIN LATERAL (
            SELECT coalesce(c.reltype, d.objid),
                   CASE WHEN c.relkind NOT IN ('v', 'c', 'f')
                        THEN pg_describe_object(classid, objid, objsubid) END
            FROM pg_depend d LEFT JOIN pg_class c ON c.oid = d.objid AND d.classid = 'pg_class'::regclass
            WHERE (refclassid, refobjid) = ('pg_type'::regclass, h.type)
              AND (c.oid IS NOT NULL OR classid = 'pg_type'::regclass) OFFSET 0) next
        WHERE h.stored_in IS NULL)
    SELECT format('Table %s cannot be rewritten while %s stores its row type.', rel, stored_in)
    FROM holder WHERE stored_in IS NOT NULL
    UNION
    SELECT format('PostgreSQL cannot widen %s while its own NOT NULL constraint %I %s.', c.label, own.conname,
                  CASE WHEN own.conname = parents.conname
                       THEN 'is valid and its parent''s is not. Validate that'
                       ELSE format('has another name than its parent''s, %I. Rename it, between NO INHERIT '
                                   'and INHERIT', parents.conname) END)
    FROM unnest(columns) c
    JOIN pg_constraint own ON (own.conrelid, own.contype, own.conkey[1]) = (c.rel, 'n', c.attnum)
    JOIN pg_inherits ON inhrelid = c.rel
    JOIN pg_attribute a ON (a.attrelid, a.attname) = (inhparent, c.attname)
    JOIN pg_constraint parents
      ON (parents.conrelid, parents.contype, parents.conkey[1]) = (inhparent, 'n', a.attnum)
    WHERE is_narrow AND own.conislocal AND own.coninhcount > 0
      AND (own.conname, own.convalidated) <> (parents.conname, parents.convalidated)
    UNION
    SELECT format('Identity sequence %s would be dropped, but is also used by %s.', seq, other_users)
    FROM unnest(sequences)
    WHERE identity IS NOT NULL AND other_users IS NOT NULL
$$;
COMMENT ON FUNCTION snowflake_private.storage_blockers IS
    'the stored rows, constraints and sequences that cannot follow the change';

CREATE FUNCTION snowflake_private.dependent_blockers(dependents snowflake_private.dependent[])
RETURNS SETOF text
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
@catalog_settings@
AS $$
    SELECT format('The conversion must remove %s, and cannot put it back: %s.', label, reason)
    FROM unnest(dependents) o
    CROSS JOIN coalesce(actor, quote_ident(current_user)::regrole) AS creator
    CROSS JOIN LATERAL (SELECT CASE
        WHEN restore IS NULL THEN 'drop it first, and create it again afterwards'
        WHEN remove IS NULL AND restore = '' AND attributes = '' THEN NULL
        WHEN NOT CASE WHEN actor IS NULL THEN pg_has_role(owner, 'USAGE')
                      ELSE snowflake_private.acts_for(owner) END
            THEN 'you do not own it'
        WHEN NOT (has_schema_privilege(schema, 'CREATE')
                  AND (has_schema_privilege(owner, schema, 'CREATE')
                       OR actor IS NULL AND current_setting('is_superuser')::boolean))
            THEN format('you or its owner may not create objects in schema %s', schema::regnamespace)
        WHEN snowflake_private.is_in_extension(classid, objid) THEN 'it belongs to an extension'
        WHEN classid = 'pg_constraint'::regclass THEN (
            SELECT format('you or its owner may not refer to %s', min(confrelid)::regclass)
            FROM pg_constraint, unnest(confkey) AS attnum
            WHERE oid = objid AND remove IS NOT NULL
            HAVING NOT bool_and(has_column_privilege(creator, confrelid, attnum, 'REFERENCES')))
        WHEN classid = 'pg_trigger'::regclass THEN (
            SELECT CASE WHEN tgisinternal AND NOT current_setting('is_superuser')::boolean
                            THEN 'only a superuser can disable it again'
                        WHEN NOT has_function_privilege(creator, tgfoid, 'EXECUTE')
                            THEN format('you or its owner may not execute %s', tgfoid::regprocedure) END
            FROM pg_trigger WHERE oid = objid)
        WHEN strpos(attributes, 'run_as') > 0 THEN (
            SELECT format('role %s has granted privileges on it', min(grantor)::regrole)
            FROM (SELECT relacl || typacl FROM pg_class c JOIN pg_type y ON y.oid = reltype
                  WHERE (c.tableoid, c.oid) = (o.classid, o.objid)
                  UNION ALL
                  SELECT attacl FROM pg_attribute
                  WHERE ('pg_class'::regclass, attrelid) = (o.classid, o.objid)
                  UNION ALL
                  SELECT proacl FROM pg_proc WHERE (tableoid, oid) = (o.classid, o.objid)) AS acls (acl),
                 aclexplode(acl)
            WHERE grantor <> owner AND NOT snowflake_private.may_become(grantor)
            HAVING count(*) > 0)
        END) AS found (reason)
    WHERE reason IS NOT NULL
$$;
COMMENT ON FUNCTION snowflake_private.dependent_blockers(snowflake_private.dependent[]) IS
    'the dependents that the caller cannot remove and put back';
