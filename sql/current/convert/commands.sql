
-- Converting: what its statements and undos call where SQL has no command. Each needs the rights
-- that ALTER TABLE needs.

CREATE FUNCTION snowflake_private.alter_types(
    statement text, tables regclass[], generated text[], expressions text[])
RETURNS void AS 'MODULE_PATHNAME', 'snowflake_alter_types'
LANGUAGE C VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_private.alter_types(text, regclass[], text[], text[]) IS
    'alters the types of columns that generated ones read, unless a stored value would then be wrong';

CREATE FUNCTION snowflake_private.release_sequence(seq regclass)
RETURNS void AS 'MODULE_PATHNAME', 'snowflake_release_sequence'
LANGUAGE C VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_private.release_sequence(regclass) IS
    'makes a sequence that is left over from an identity column an ordinary owned one';

-- PostgreSQL makes up the names of the parts that the rest of these look for.
CREATE FUNCTION snowflake_private.rename_index(partition regclass, parent_index regclass, name name)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    child CONSTANT pg_class := (
        SELECT c FROM pg_index JOIN pg_inherits ON inhrelid = indexrelid JOIN pg_class c ON c.oid = indexrelid
        WHERE (indrelid, inhparent) = (partition, parent_index) AND relname <> name);
    sibling CONSTANT regclass := (
        SELECT oid FROM pg_class
        WHERE (relname, relnamespace) = (name, child.relnamespace)
          AND relispartition AND relkind IN ('i', 'I'));
BEGIN
    IF sibling IS NOT NULL THEN  -- it has yet to get its own name back
        EXECUTE format('ALTER INDEX %s RENAME TO %I', sibling, 'snowflake_' || sibling::oid);
    END IF;
    IF child.oid IS NOT NULL THEN
        EXECUTE format('ALTER INDEX %s RENAME TO %I', child.oid::regclass, name);
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_private.rename_index(regclass, regclass, name) IS
    'gives that name to the partition''s part of the index';

CREATE FUNCTION snowflake_private.constraint_body(object oid)
RETURNS text STABLE STRICT PARALLEL RESTRICTED
RETURN regexp_replace(pg_get_constraintdef(object), ' NOT VALID$', '');
COMMENT ON FUNCTION snowflake_private.constraint_body(oid) IS
    'what a constraint has in common with its inherited copies';

CREATE FUNCTION snowflake_private.rename_inherited(object oid, name name)
RETURNS void AS 'MODULE_PATHNAME', 'snowflake_rename_inherited'
LANGUAGE C VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_private.rename_inherited(oid, name) IS
    'renames an inherited foreign key or NOT NULL constraint';

CREATE FUNCTION snowflake_private.rename_constraint(child regclass, body text, name name)
RETURNS void
LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT snowflake_private.rename_inherited(oid, name)
    FROM (SELECT oid, conname FROM pg_constraint
          WHERE conrelid = child AND NOT conislocal AND snowflake_private.constraint_body(oid) = body
          ORDER BY conname <> name LIMIT 1) found
    WHERE conname <> name
$$;
COMMENT ON FUNCTION snowflake_private.rename_constraint(regclass, text, name) IS
    'gives that name to the inherited constraint with this body';

CREATE FUNCTION snowflake_private.set_trigger_state(
    rel regclass, constrained regclass, body text, function regproc, state "char")
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    EXECUTE (SELECT format('ALTER TABLE ONLY %s %s', rel,
                           string_agg(format('%s TRIGGER %I', snowflake_private.state_text(state), tgname),
                                      ', '))
             FROM pg_trigger JOIN pg_constraint k ON k.oid = tgconstraint
             WHERE (tgrelid, tgfoid, conrelid) = (rel, function, constrained)
               AND snowflake_private.constraint_body(k.oid) = body);
END
$$;
COMMENT ON FUNCTION snowflake_private.set_trigger_state(regclass, regclass, text, regproc, "char") IS
    'disables one of the triggers of the constraint with this body, or changes when it fires';
