
-- What the catalogs say of a type, an object or a stored expression.

CREATE FUNCTION snowflake_private.base_type(type oid)
RETURNS regtype
LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN coalesce((SELECT snowflake_private.base_type(typbasetype) FROM pg_type
                     WHERE oid = type AND typtype = 'd'), type);
END
$$;
COMMENT ON FUNCTION snowflake_private.base_type(oid) IS 'the type without its domains';

CREATE FUNCTION snowflake_private.is_narrow(type oid)
RETURNS boolean AS 'MODULE_PATHNAME', 'snowflake_is_narrow'
LANGUAGE C STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_private.is_narrow(oid) IS
    'whether it is integer or smallint, or a domain or an array of those';

CREATE FUNCTION snowflake_private.wide_type(type oid)
RETURNS regtype IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN type = ANY ('{smallint, integer}'::regtype[]) THEN 'bigint'::regtype
            WHEN type = ANY ('{smallint[], integer[]}'::regtype[]) THEN 'bigint[]'::regtype END;
COMMENT ON FUNCTION snowflake_private.wide_type(oid) IS 'what a narrow type is widened to, or NULL';

CREATE FUNCTION snowflake_private.is_in_extension(class oid, object oid)
RETURNS boolean
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
@catalog_settings@
AS $$
    SELECT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (class, object, 'e'))
$$;
COMMENT ON FUNCTION snowflake_private.is_in_extension(oid, oid) IS 'whether it belongs to an extension';

CREATE FUNCTION snowflake_private.object_name(class oid, object oid)
RETURNS text STABLE STRICT PARALLEL RESTRICTED
RETURN CASE class
    WHEN 'pg_rewrite'::regclass THEN (SELECT ev_class::regclass::text FROM pg_rewrite WHERE oid = object)
    WHEN 'pg_attrdef'::regclass THEN substr((pg_identify_object(class, object, 0)).identity, length('for  '))
    WHEN 'pg_proc'::regclass THEN object::regprocedure::text
    ELSE (pg_identify_object(class, object, 0)).identity END;
COMMENT ON FUNCTION snowflake_private.object_name(oid, oid) IS 'what a note''s "object" says for it';

CREATE FUNCTION snowflake_private.expression_facts(
    tree pg_node_tree, OUT reads smallint[], OUT is_volatile boolean, OUT calls_nextval boolean,
    OUT is_only_nextval boolean, OUT narrows boolean)
AS 'MODULE_PATHNAME', 'snowflake_expression_facts'
LANGUAGE C STABLE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION snowflake_private.expression_facts(pg_node_tree) IS
    'the columns that a stored expression reads, what it calls, and whether it casts to a narrow type';

CREATE FUNCTION snowflake_private.columns_in(tree pg_node_tree)
RETURNS smallint[] STABLE PARALLEL RESTRICTED
RETURN coalesce((snowflake_private.expression_facts(tree)).reads, '{}');
COMMENT ON FUNCTION snowflake_private.columns_in(pg_node_tree) IS
    'the numbers of the columns that an expression reads';
