
-- Converting: the SQL that removes an object, and that puts it back as it was.

CREATE TYPE snowflake_private.definition AS (
    owner oid,
    schema oid,       -- where it is created, if that takes a privilege
    remove text,
    restore text,     -- NULL if it cannot be put back
    attributes text,  -- the statements after that, which evaluate nothing
    query text        -- for trial()
);
COMMENT ON TYPE snowflake_private.definition IS 'how to remove an object and put it back';

CREATE FUNCTION snowflake_private.role_text(role oid)
RETURNS text STABLE PARALLEL RESTRICTED
RETURN coalesce(nullif(role, 0)::regrole::text, 'PUBLIC');
COMMENT ON FUNCTION snowflake_private.role_text(oid) IS 'a grantee as GRANT spells it';

-- A grant by another role than the owner has to be made by that role again.
CREATE FUNCTION snowflake_private.grants_text(acl aclitem[], owner oid, target text, col text)
RETURNS text
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT string_agg(CASE WHEN grantor = owner THEN grant_text
                           ELSE format(' SELECT snowflake_private.run_as(%L, %L);', grantor::regrole,
                                       ltrim(grant_text)) END, '' ORDER BY place)
    FROM (SELECT grantor, min(ordinality) AS place,
                 format(' GRANT %s ON %s TO %s%s;', string_agg(privilege_type || col, ', '), target,
                        snowflake_private.role_text(grantee),
                        CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END) AS grant_text
          FROM aclexplode(acl) WITH ORDINALITY GROUP BY grantor, grantee, is_grantable) g
$$;
COMMENT ON FUNCTION snowflake_private.grants_text(aclitem[], oid, text, text) IS
    'the statements that grant these privileges';

CREATE FUNCTION snowflake_private.access_text(kind text, name text, owner oid, acl aclitem[])
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    code CONSTANT "char" := CASE kind WHEN 'ROUTINE' THEN 'f' WHEN 'SEQUENCE' THEN 's' ELSE 'r' END;
    target CONSTANT text := CASE WHEN kind LIKE '%VIEW' THEN 'TABLE' ELSE kind END || ' ' || name;
    -- The new object starts with its creator's default privileges, which the old one may have lacked.
    by_default CONSTANT text := (
        SELECT string_agg(DISTINCT snowflake_private.role_text(grantee), ', ')
        FROM pg_default_acl LEFT JOIN aclexplode(defaclacl) ON true
        WHERE (pg_get_userbyid(defaclrole) = current_user OR defaclrole = owner)
          AND lower(defaclobjtype::text) = code::text);
    owned CONSTANT text := format(' ALTER %s %s OWNER TO %s;', kind, name, owner::regrole);
BEGIN
    IF acl IS NULL AND by_default IS NULL THEN
        RETURN owned;
    END IF;
    RETURN concat(owned,
                  format(' REVOKE ALL ON %s FROM %s;', target,
                         concat_ws(', ', 'PUBLIC', owner::regrole, by_default)),
                  snowflake_private.grants_text(coalesce(acl, acldefault(code, owner)), owner, target, ''));
END
$$;
COMMENT ON FUNCTION snowflake_private.access_text(text, text, oid, aclitem[]) IS
    'the statements that give a new object this owner and these privileges';

-- Few objects have any, so this starts from the comments and not from the objects.
CREATE FUNCTION snowflake_private.comments_texts(objects text[])
RETURNS jsonb
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
@catalog_settings@
AS $$
    WITH remark (classid, objid, objsubid, command, words, whose) AS (
        SELECT classoid, objoid, objsubid, ' COMMENT ON %s %s IS %L;', description, NULL
        FROM pg_description WHERE objoid >= 16384
        UNION ALL
        SELECT classoid, objoid, objsubid, ' SECURITY LABEL FOR %4$I ON %1$s %s IS %L;', label, provider
        FROM pg_seclabel WHERE objoid >= 16384
        UNION ALL
        SELECT classid, objid, 0, ' ALTER %s %s DEPENDS ON EXTENSION %4$I;', NULL, extname
        FROM pg_extension e JOIN pg_depend ON (refclassid, refobjid, deptype) = (e.tableoid, e.oid, 'x')
    ), wanted AS MATERIALIZED (
        -- A view stands for its row type and its rule, and an index or a trigger for its constraint.
        SELECT r.*, key FROM remark r, LATERAL (
            SELECT r.classid || '.' || r.objid
            UNION ALL
            SELECT refclassid || '.' || refobjid FROM pg_depend d
            WHERE r.classid = ANY ('{pg_type, pg_rewrite, pg_constraint}'::regclass[])
              AND (d.classid, d.objid, deptype) = (r.classid, r.objid, 'i') AND refclassid <> r.classid
            UNION ALL
            SELECT 'pg_class'::regclass::oid || '.' || conindid FROM pg_constraint
            WHERE r.classid = 'pg_constraint'::regclass AND oid = r.objid AND contype IN ('p', 'u', 'x')
            OFFSET 0) AS whole (key)
        WHERE (SELECT jsonb_object(objects, objects)) ? key)
    SELECT jsonb_object_agg(key, statements) FROM (
        SELECT key, string_agg(
            format(command,
                   CASE WHEN objsubid > 0 THEN 'COLUMN' WHEN o.type = 'statistics object' THEN 'STATISTICS'
                        WHEN o.type = 'table constraint' THEN 'CONSTRAINT' ELSE upper(o.type) END,
                   o.identity, words, whose), '' ORDER BY classid, objsubid, command, whose) AS statements
        FROM wanted, pg_identify_object(classid, objid, objsubid) o GROUP BY key) found
$$;
COMMENT ON FUNCTION snowflake_private.comments_texts(text[]) IS
    'for each "catalog OID.OID", the statements that restore its comments, labels and ties to extensions';

CREATE FUNCTION snowflake_private.options_text(options text[], prefix text)
RETURNS text STABLE STRICT PARALLEL RESTRICTED
RETURN (SELECT string_agg(format('%s%I = %L', prefix, option_name, option_value), ', ')
        FROM pg_options_to_table(options) WHERE NOT option_name ^@ 'pg_');
COMMENT ON FUNCTION snowflake_private.options_text(text[], text) IS
    'stored options as SQL, without those that the server keeps for itself';

CREATE FUNCTION snowflake_private.storage_text(storage "char", compression "char", prefix text)
RETURNS text IMMUTABLE PARALLEL SAFE
RETURN concat(
    prefix || 'SET STORAGE ' || CASE storage WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL'
                                             WHEN 'm' THEN 'MAIN' WHEN 'x' THEN 'EXTENDED' END || ';',
    prefix || 'SET COMPRESSION ' || CASE compression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END || ';');
COMMENT ON FUNCTION snowflake_private.storage_text("char", "char", text) IS
    'the statements that set how a column is stored';

CREATE FUNCTION snowflake_private.state_text(state "char")
RETURNS text IMMUTABLE PARALLEL SAFE
RETURN CASE state WHEN 'D' THEN 'DISABLE' WHEN 'R' THEN 'ENABLE REPLICA' WHEN 'A' THEN 'ENABLE ALWAYS' END;
COMMENT ON FUNCTION snowflake_private.state_text("char") IS
    'how to give a trigger or a rule this state, or NULL for the usual one';

CREATE FUNCTION snowflake_private.view_definition(rel regclass, OUT d snowflake_private.definition)
LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED
@catalog_settings@
AS $$
DECLARE
    c CONSTANT pg_class := (SELECT pg_class FROM pg_class WHERE oid = rel);
    kind CONSTANT text := CASE c.relkind WHEN 'v' THEN 'VIEW' ELSE 'MATERIALIZED VIEW' END;
BEGIN
    IF c.relpersistence = 't' THEN
        RETURN;
    END IF;
    d.owner := c.relowner;
    d.schema := c.relnamespace;
    d.remove := format('DROP %s %s;', kind, rel);
    d.query := rtrim(pg_get_viewdef(rel), ';');
    d.restore := concat(
        format('CREATE %s %s', kind, rel),
        (SELECT format(' USING %I', amname) FROM pg_am WHERE oid = c.relam),
        ' WITH (' || nullif(concat_ws(', ', snowflake_private.options_text(c.reloptions, ''),
            (SELECT snowflake_private.options_text(reloptions, 'toast.') FROM pg_class
             WHERE oid = c.reltoastrelid)), '') || ')',
        ' AS', d.query, CASE c.relkind WHEN 'm' THEN ' WITH NO DATA' END, ';');
    d.attributes := concat(
        (SELECT format(' ALTER %s %s SET TABLESPACE %I;', kind, rel, spcname)
         FROM pg_tablespace WHERE oid = c.reltablespace),
        snowflake_private.access_text(kind, rel::text, c.relowner, c.relacl),
        (SELECT format(' REVOKE ALL ON TYPE %s FROM PUBLIC, %s;', rel, c.relowner::regrole)
                || coalesce(snowflake_private.grants_text(typacl, c.relowner, 'TYPE ' || rel, ''), '')
         FROM pg_type WHERE oid = c.reltype AND typacl IS NOT NULL),
        (SELECT string_agg(concat(
             snowflake_private.grants_text(attacl, c.relowner, rel::text, format(' (%I)', attname)),
             alter_column || 'SET (' || snowflake_private.options_text(attoptions, '') || ');',
             alter_column || 'SET STATISTICS ' || nullif(attstattarget, -1) || ';',
             snowflake_private.storage_text(nullif(attstorage, typstorage), attcompression, alter_column)),
             '' ORDER BY attnum)
         FROM pg_attribute JOIN pg_type t ON t.oid = atttypid,
              format(' ALTER %s %s ALTER COLUMN %I ', kind, rel, attname) AS alter_column
         WHERE attrelid = rel AND attnum > 0 AND (attacl IS NOT NULL OR c.relkind = 'm')));
END
$$;
COMMENT ON FUNCTION snowflake_private.view_definition(regclass) IS 'that of a view or a materialized view';

-- A partition's part of an index comes and goes with its parent, and starts out like it.
CREATE FUNCTION snowflake_private.index_definition(rel regclass, OUT d snowflake_private.definition)
LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED
@catalog_settings@
AS $$
DECLARE
    c CONSTANT pg_class := (SELECT pg_class FROM pg_class WHERE oid = rel);
    i CONSTANT pg_index := (SELECT pg_index FROM pg_index WHERE indexrelid = rel);
    tbl CONSTANT regclass := i.indrelid;
    key CONSTANT oid := (SELECT refobjid FROM pg_depend
                         WHERE (classid, objid, deptype) = ('pg_class'::regclass, rel, 'i'));
    top pg_class;
BEGIN
    d.owner := c.relowner;
    d.restore := '';
    IF NOT (i.indisprimary OR c.relispartition) THEN  -- a primary key takes any integer
        d.query := format('SELECT %s FROM ONLY %s', concat_ws(', ',
            (SELECT string_agg(pg_get_indexdef(rel, n, false), ', ')
             FROM generate_series(1, i.indnkeyatts) n),
            pg_get_expr(i.indpred, tbl)), tbl);
    END IF;

    IF c.relispartition THEN
        top := (SELECT pg_class FROM pg_class WHERE oid = pg_partition_root(rel));
        IF c.relname <> (SELECT relname || '_pkey' FROM pg_class WHERE oid = tbl) OR NOT i.indisprimary THEN
            d.attributes := format(' SELECT snowflake_private.rename_index(%L, %L, %L);', tbl,
                                   (SELECT inhparent::regclass FROM pg_inherits WHERE inhrelid = rel),
                                   c.relname);
        END IF;
        IF c.reloptions IS DISTINCT FROM top.reloptions THEN
            d.attributes := concat(
                d.attributes,
                (SELECT ' ALTER INDEX ' || rel || ' RESET (' || string_agg(quote_ident(option_name), ', ')
                        || ');' FROM pg_options_to_table(top.reloptions)),
                ' ALTER INDEX ' || rel || ' SET ('
                    || snowflake_private.options_text(c.reloptions, '') || ');');
        END IF;
    ELSIF key IS NOT NULL THEN  -- only an exclusion constraint can have expressions
        IF i.indisexclusion THEN
            SELECT remove, restore INTO d.remove, d.restore FROM snowflake_private.constraint_definition(key);
        END IF;
    ELSE
        d.schema := c.relnamespace;
        d.remove := format('DROP INDEX %s;', rel);
        d.restore := replace(pg_get_indexdef(rel), format('INDEX %I ON ONLY ', c.relname),
                             format('INDEX %I ON ', c.relname)) || ';';
    END IF;

    d.attributes := concat(
        d.attributes,
        (SELECT format(' ALTER INDEX %s SET TABLESPACE %I;', rel, spcname) FROM pg_tablespace
         WHERE (c.reltablespace <> 0 OR top.reltablespace <> 0)
           AND oid = coalesce(nullif(c.reltablespace, 0), (SELECT dattablespace FROM pg_database
                                                           WHERE datname = current_database()))),
        CASE WHEN i.indisclustered THEN format(' ALTER TABLE ONLY %s CLUSTER ON %I;', tbl, c.relname) END,
        CASE WHEN i.indisreplident
             THEN format(' ALTER TABLE ONLY %s REPLICA IDENTITY USING INDEX %I;', tbl, c.relname) END,
        (SELECT string_agg(format(' ALTER INDEX %s ALTER COLUMN %s SET STATISTICS %s;', rel, attnum,
                                  coalesce(attstattarget, -1)), '' ORDER BY attnum)
         FROM pg_attribute a  -- a partitioned index passes its targets on
         WHERE attrelid = rel AND (attstattarget >= 0 OR EXISTS (
                   SELECT FROM pg_inherits JOIN pg_attribute p ON p.attrelid = inhparent
                   WHERE inhrelid = rel AND p.attnum = a.attnum AND p.attstattarget >= 0))));
END
$$;
COMMENT ON FUNCTION snowflake_private.index_definition(regclass) IS
    'that of an index, or of the constraint that it belongs to';

CREATE FUNCTION snowflake_private.constraint_definition(object oid, OUT d snowflake_private.definition)
LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED
@catalog_settings@
AS $$
DECLARE
    k CONSTANT pg_constraint := (SELECT pg_constraint FROM pg_constraint WHERE oid = object);
    tbl CONSTANT regclass := k.conrelid;
    parent pg_constraint;
BEGIN
    IF k.conrelid = 0 OR k.contype = 't' THEN  -- a domain's, or a trigger's
        RETURN;
    END IF;
    d.owner := (SELECT relowner FROM pg_class WHERE oid = tbl);
    d.restore := '';
    IF k.conislocal THEN
        d.remove := format('ALTER TABLE %s DROP CONSTRAINT %I;', tbl, k.conname);
        d.restore := format('ALTER TABLE %s ADD CONSTRAINT %I %s;', tbl, k.conname,
                            pg_get_constraintdef(object));
        d.query := 'SELECT ' || pg_get_expr(k.conbin, tbl) || ' FROM ONLY ' || tbl;
    ELSIF k.contype IN ('c', 'f', 'n') THEN
        -- It comes back as a copy of the constraint that it inherits from.
        WITH RECURSIVE up (rel, depth) AS (
            SELECT tbl::oid, 0 UNION ALL
            SELECT inhparent, depth + 1 FROM up JOIN pg_inherits ON inhrelid = rel)
        SELECT p.* INTO parent FROM up JOIN pg_constraint p ON (p.conrelid, p.contype) = (rel, k.contype)
        WHERE p.conislocal
          AND snowflake_private.constraint_body(p.oid) = snowflake_private.constraint_body(object)
          AND (k.contype <> 'c' OR p.conname = k.conname)
        ORDER BY p.conname <> k.conname, depth LIMIT 1;
        d.restore := concat_ws(' ',
            CASE WHEN parent.conname <> k.conname
                 THEN format('SELECT snowflake_private.rename_constraint(%L, %L, %L);', tbl,
                             snowflake_private.constraint_body(object), k.conname) END,
            CASE WHEN k.convalidated AND NOT parent.convalidated
                 THEN format('ALTER TABLE %s VALIDATE CONSTRAINT %I;', tbl, k.conname) END);
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_private.constraint_definition(oid) IS 'that of a table''s constraint';

CREATE FUNCTION snowflake_private.function_definition(
    routine regprocedure, must_go boolean, OUT d snowflake_private.definition)
LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED
@catalog_settings@
AS $$
DECLARE
    p CONSTANT pg_proc := (SELECT pg_proc FROM pg_proc WHERE oid = routine);
    body CONSTANT text := pg_get_function_sqlbody(routine);
BEGIN
    IF p.prokind = 'a' OR p.pronamespace = pg_my_temp_schema() OR pg_is_other_temp_schema(p.pronamespace) THEN
        RETURN;
    END IF;
    d.owner := p.proowner;
    d.schema := p.pronamespace;
    d.query := rtrim(pg_get_functiondef(routine), E'\n');
    d.restore := d.query || ';';
    IF must_go THEN
        d.remove := format('DROP ROUTINE %s;', routine);
        d.attributes := snowflake_private.access_text('ROUTINE', routine::text, p.proowner, p.proacl);
    ELSE
        -- The same body as a string depends on nothing, so whatever calls the function can stay.
        d.remove := format('%sAS %L;', left(d.query, -length(body)),
                           CASE WHEN body LIKE 'RETURN%' THEN 'SELECT' || substr(body, 7)
                                ELSE left(substr(body, length('BEGIN ATOMIC ')), -length('END')) END);
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_private.function_definition(regprocedure, boolean) IS
    'that of a function, which is only freed from what its body reads unless it must go';

CREATE FUNCTION snowflake_private.part_definition(
    class regclass, object oid, OUT d snowflake_private.definition)
LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED
@catalog_settings@
AS $$
DECLARE
    rel regclass;
    identity CONSTANT text := (pg_identify_object(class, object, 0)).identity;
BEGIN
    CASE class
    WHEN 'pg_rewrite'::regclass THEN
        SELECT ev_class, format('DROP RULE %s;', identity), pg_get_ruledef(oid), pg_get_ruledef(oid),
               ' ALTER TABLE ' || ev_class::regclass || ' ' || snowflake_private.state_text(ev_enabled)
                   || ' RULE ' || quote_ident(rulename) || ';'
        INTO rel, d.remove, d.restore, d.query, d.attributes FROM pg_rewrite WHERE oid = object;

    WHEN 'pg_trigger'::regclass THEN
        -- A partition's copy comes and goes with its parent's, and a constraint's with the constraint.
        SELECT tgrelid, CASE WHEN is_own THEN format('DROP TRIGGER %s;', identity) END,
               CASE WHEN is_own THEN pg_get_triggerdef(oid) || ';' ELSE '' END,
               CASE WHEN is_own THEN pg_get_triggerdef(oid) END,
               CASE WHEN tgisinternal THEN
                   (SELECT format(' SELECT snowflake_private.set_trigger_state(%L, %L, %L, %L, %L);',
                                  tgrelid::regclass, conrelid::regclass,
                                  snowflake_private.constraint_body(oid), tgfoid::regproc, tgenabled)
                    FROM pg_constraint WHERE oid = tgconstraint)
               ELSE ' ALTER TABLE ONLY ' || tgrelid::regclass || ' '
                    || snowflake_private.state_text(tgenabled)
                    || ' TRIGGER ' || quote_ident(tgname) || ';' END
        INTO rel, d.remove, d.restore, d.query, d.attributes
        FROM pg_trigger, LATERAL (SELECT tgparentid = 0 AND NOT tgisinternal) AS t (is_own)
        WHERE oid = object;

    WHEN 'pg_policy'::regclass THEN
        SELECT polrelid, format('DROP POLICY %s;', identity),
               format('CREATE POLICY %s AS %s FOR %s TO %s%s%s;', identity,
                      CASE WHEN polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
                      '{"r": "SELECT", "a": "INSERT", "w": "UPDATE", "d": "DELETE", "*": "ALL"}'::jsonb
                          ->> polcmd::text,
                      (SELECT string_agg(snowflake_private.role_text(r), ', ') FROM unnest(polroles) r),
                      ' USING (' || visible || ')', ' WITH CHECK (' || allowed || ')'),
               format('SELECT %s FROM %s', concat_ws(', ', visible, allowed), polrelid::regclass)
        INTO rel, d.remove, d.restore, d.query
        FROM pg_policy, pg_get_expr(polqual, polrelid) AS visible,
             pg_get_expr(polwithcheck, polrelid) AS allowed
        WHERE oid = object;

    WHEN 'pg_attrdef'::regclass THEN  -- alter_types() sees to a generated column
        SELECT adrelid, CASE attgenerated WHEN '' THEN alter_column || 'DROP DEFAULT;' END,
               CASE attgenerated WHEN '' THEN format('%sSET DEFAULT %s;', alter_column, expression)
                    ELSE '' END,
               format('SELECT %s FROM ONLY %s', expression, adrelid::regclass)
        INTO rel, d.remove, d.restore, d.query
        FROM pg_attrdef f JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum),
             pg_get_expr(adbin, adrelid) AS expression,
             format('ALTER TABLE ONLY %s ALTER COLUMN %I ', adrelid::regclass, attname) AS alter_column
        WHERE f.oid = object;

    WHEN 'pg_statistic_ext'::regclass THEN
        SELECT stxowner, stxnamespace, format('DROP STATISTICS %s;', identity),
               pg_get_statisticsobjdef(oid) || ';',
               concat(format(' ALTER STATISTICS %s OWNER TO %s;', identity, stxowner::regrole),
                      ' ALTER STATISTICS ' || identity || ' SET STATISTICS '
                          || nullif(stxstattarget, -1) || ';'),
               format('SELECT %s FROM ONLY %s',
                      array_to_string(pg_get_statisticsobjdef_expressions(oid), ', '),
                      stxrelid::regclass)
        INTO d.owner, d.schema, d.remove, d.restore, d.attributes, d.query
        FROM pg_statistic_ext WHERE oid = object;

    WHEN 'pg_publication_rel'::regclass THEN
        SELECT pubowner,
               format('ALTER PUBLICATION %I DROP TABLE ONLY %s;', pubname, prrelid::regclass),
               format('ALTER PUBLICATION %I ADD TABLE ONLY %s%s%s;', pubname, prrelid::regclass,
                      (SELECT ' (' || string_agg(quote_ident(attname), ', ' ORDER BY attnum) || ')'
                       FROM pg_attribute WHERE attrelid = prrelid AND attnum = ANY (prattrs)),
                      ' WHERE (' || pg_get_expr(prqual, prrelid) || ')'),
               format('SELECT %s FROM %s', pg_get_expr(prqual, prrelid), prrelid::regclass)
        INTO d.owner, d.remove, d.restore, d.query
        FROM pg_publication_rel r JOIN pg_publication p ON p.oid = prpubid WHERE r.oid = object;

    ELSE
    END CASE;
    d.owner := coalesce(d.owner, (SELECT relowner FROM pg_class WHERE oid = rel));
END
$$;
COMMENT ON FUNCTION snowflake_private.part_definition(regclass, oid) IS
    'that of a rule, trigger, policy, default or other part of a table';
