
-- Converting: what must make way for the widening, and in which order.

CREATE TYPE snowflake_private.reached AS (
    classid oid,
    objid oid,
    depth integer,       -- greater than that of each dependent that it needs
    must_go boolean,     -- false for a function that can stay without its body
    is_rebuilt boolean   -- ALTER TYPE itself can drop it and create it again
);
COMMENT ON TYPE snowflake_private.reached IS 'an object that depends on a narrow column';

CREATE TYPE snowflake_private.dependent AS (
    classid oid,
    objid oid,
    depth integer,
    label text,
    identity text,
    is_rebuilt boolean,  -- ALTER TYPE rebuilds it, so only the undo uses "remove" and "restore"
    actor oid,           -- who restores it, if the caller must not
    owner oid,
    schema oid,
    remove text,
    restore text,
    attributes text,
    query text
);
COMMENT ON TYPE snowflake_private.dependent IS 'such an object, with its definition';

CREATE FUNCTION snowflake_private.reached_objects(columns snowflake_private.involved_column[])
RETURNS snowflake_private.reached[]
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
@catalog_settings@
AS $$
    -- The walk starts at the narrow columns, and goes on from each object that has to be dropped. A
    -- view stands for its defining rule. The limit on the depth only ends a walk around a cycle.
    WITH RECURSIVE reached (classid, objid, attnum, depth, must_go, is_rebuilt) AS (
        SELECT 'pg_class'::regclass::oid, rel::oid, attnum::integer, 0, true, true
        FROM unnest(columns) WHERE is_narrow
        UNION
        SELECT next.classid, next.objid, NULL, r.depth + 1, next.must_go, r.is_rebuilt AND next.is_rebuilt
        FROM reached r CROSS JOIN LATERAL (
            SELECT CASE WHEN view IS NULL THEN d.classid ELSE 'pg_class'::regclass END,
                   coalesce(view, d.objid),
                   CASE d.classid WHEN 'pg_proc'::regclass THEN r.classid <> 'pg_class'::regclass
                                  WHEN 'pg_class'::regclass THEN d.objsubid = 0
                                  ELSE true END,
                   d.classid = ANY ('{pg_class, pg_constraint, pg_attrdef}'::regclass[])
            FROM pg_depend d
            CROSS JOIN LATERAL (SELECT (
                SELECT ev_class FROM pg_rewrite
                WHERE d.classid = 'pg_rewrite'::regclass AND (oid, rulename) = (d.objid, '_RETURN'))
                OFFSET 0) AS w (view)
            WHERE (d.refclassid, d.refobjid) = (r.classid, r.objid)
              AND view IS DISTINCT FROM r.objid AND (r.depth > 0 OR d.refobjsubid = r.attnum)
              AND CASE d.classid
                  -- A column keeps its own default and sequence, and a matview gets a new TOAST table.
                  WHEN 'pg_attrdef'::regclass THEN r.depth > 0 OR d.deptype = 'n'
                  WHEN 'pg_class'::regclass THEN d.objid <> r.objid AND NOT EXISTS (
                      SELECT FROM pg_class WHERE oid = d.objid AND relkind IN ('S', 't'))
                  WHEN 'pg_constraint'::regclass THEN d.deptype <> 'i' OR r.classid = d.classid
                  WHEN 'pg_trigger'::regclass THEN r.classid <> 'pg_constraint'::regclass OR EXISTS (
                      SELECT FROM pg_trigger WHERE oid = d.objid AND tgenabled <> 'O')
                  ELSE true END
            OFFSET 0) AS next (classid, objid, must_go, is_rebuilt)
        WHERE r.must_go AND r.depth < 5000
    )
    SELECT coalesce(array_agg((classid, objid, depth, must_go, is_rebuilt)::snowflake_private.reached), '{}')
    FROM (SELECT classid, objid, max(depth) AS depth, bool_or(must_go) AS must_go,
                 bool_and(is_rebuilt) AS is_rebuilt
          FROM reached WHERE depth > 0 GROUP BY 1, 2) r
    WHERE classid <> 'pg_type'::regclass OR NOT EXISTS (  -- a view's row type
        SELECT FROM pg_depend d WHERE (d.classid, d.objid, d.deptype) = (r.classid, r.objid, 'i') OFFSET 0)
$$;
COMMENT ON FUNCTION snowflake_private.reached_objects(snowflake_private.involved_column[]) IS
    'all that depends on the narrow columns, directly or through an object that has to be dropped';

-- Reading a constant runs the checks of any domain within an array, a row or a range. Nothing else
-- in the definition of a view, a trigger or the like is evaluated when it is created.
CREATE FUNCTION snowflake_private.may_check_a_domain(class oid, object oid)
RETURNS boolean
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
@catalog_settings@
AS $$
    SELECT EXISTS (
        SELECT FROM (SELECT class, object
                     UNION ALL
                     SELECT tableoid, oid FROM pg_rewrite
                     WHERE class = 'pg_class'::regclass AND (ev_class, rulename) = (object, '_RETURN')
             ) AS part (classid, objid)
        CROSS JOIN LATERAL (SELECT refobjid FROM pg_depend d
                            WHERE (d.classid, d.objid, d.refclassid)
                                  = (part.classid, part.objid, 'pg_type'::regclass)
                            OFFSET 0) used
        JOIN pg_type y ON y.oid = snowflake_private.base_type(used.refobjid)
        JOIN pg_type element ON element.oid = coalesce(nullif(y.typelem, 0), y.oid)
        WHERE element.typtype NOT IN ('b', 'e', 'p'))
$$;
COMMENT ON FUNCTION snowflake_private.may_check_a_domain(oid, oid) IS
    'whether creating the object could run somebody''s code';

CREATE FUNCTION snowflake_private.dependents(objects snowflake_private.reached[])
RETURNS snowflake_private.dependent[]
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
@catalog_settings@
AS $$
    WITH object AS MATERIALIZED (
        SELECT r.*, c.relkind, k.contype, k.conislocal, k.coninhcount,
               -- ALTER TYPE would check a foreign key again after the rewrite of each of its tables.
               -- And it would put a parent's CHECK back before a child's own, which may then not merge.
               k.contype = 'f' AND snowflake_private.acts_for(here.relowner) OR k.contype = 'c'
                   AND bool_or(k.conislocal AND k.coninhcount > 0) OVER (PARTITION BY k.conname) AS is_ours,
               here.relowner = (SELECT relowner FROM pg_class WHERE oid = k.confrelid) AS has_one_owner,
               -- The undo can leave an index to ALTER TYPE too, unless its expressions may gain casts.
               k.contype IS DISTINCT FROM 'c' AND NOT EXISTS (
                   SELECT FROM pg_index
                   WHERE indexrelid = c.oid AND (indexprs IS NOT NULL OR indpred IS NOT NULL)) AS is_plain
        FROM unnest(objects) r
        LEFT JOIN pg_class c ON c.oid = r.objid AND r.classid = 'pg_class'::regclass
        LEFT JOIN pg_constraint k ON k.oid = r.objid AND r.classid = 'pg_constraint'::regclass
        LEFT JOIN pg_class here ON here.oid = k.conrelid
    ), defined AS MATERIALIZED (
        SELECT *, is_rebuilt AND is_ours IS NOT TRUE AS is_left,
               CASE WHEN relkind IN ('v', 'm') THEN snowflake_private.view_definition(objid)
                    WHEN relkind IN ('i', 'I') THEN snowflake_private.index_definition(objid)
                    WHEN contype IS NOT NULL THEN snowflake_private.constraint_definition(objid)
                    WHEN classid = 'pg_proc'::regclass
                        THEN snowflake_private.function_definition(objid, must_go)
                    ELSE snowflake_private.part_definition(classid, objid) END AS d,
               (SELECT snowflake_private.comments_texts(array_agg(classid || '.' || objid)) FROM object)
                   ->> (classid || '.' || objid) AS comments
        FROM object WHERE contype IS NULL OR contype NOT IN ('p', 'u', 'x')  -- their indexes stand for them
    )
    SELECT coalesce(array_agg(found::snowflake_private.dependent ORDER BY found.depth, found.objid), '{}')
    FROM (
        SELECT classid, objid,
               -- A child's own CHECK can be dropped only after its parent's, and a copy of that comes last.
               depth + CASE WHEN NOT conislocal AND contype IN ('c', 'n') THEN 2
                            WHEN contype = 'c' AND coninhcount = 0 THEN 1 ELSE 0 END AS depth,
               pg_describe_object(classid, objid, 0) AS label,
               (pg_identify_object(classid, objid, 0)).identity,
               is_left AND conislocal IS NOT false,
               CASE WHEN contype = 'f' THEN CASE WHEN has_one_owner THEN (d).owner END
                    WHEN is_rebuilt OR contype IS NOT NULL
                         OR snowflake_private.may_check_a_domain(classid, objid) THEN (d).owner END,
               (d).owner, CASE WHEN NOT is_left THEN (d).schema END,
               CASE WHEN NOT (is_left AND is_plain) THEN (d).remove END,
               CASE WHEN depth >= 5000
                         OR classid = 'pg_attrdef'::regclass AND (d).remove IS NULL AND NOT is_left
                        THEN NULL
                    WHEN is_left AND is_plain AND (d).remove IS NOT NULL THEN ''
                    ELSE (d).restore END,
               concat((d).attributes, comments), (d).query
        FROM defined) found
$$;
COMMENT ON FUNCTION snowflake_private.dependents(snowflake_private.reached[]) IS
    'the objects with their definitions, in an order in which they can be put back';
