
-- Text forms.

CREATE FUNCTION @extschema@.snowflake_encode(id bigint)
RETURNS text AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_encode(bigint) IS 'the ID in base32';

CREATE FUNCTION @extschema@.snowflake_encode(id bigint, format text)
RETURNS text AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_encode(bigint, text) IS 'the ID in base32 or base62';

CREATE FUNCTION @extschema@.snowflake_decode(encoded text)
RETURNS bigint AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_decode(text) IS 'the ID that the base32 text spells';

CREATE FUNCTION @extschema@.snowflake_decode(encoded text, format text)
RETURNS bigint AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_decode(text, text) IS
    'the ID that the base32 or base62 text spells';

CREATE FUNCTION @extschema@.snowflake_encrypt(id bigint, key bytea)
RETURNS text AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_encrypt(bigint, bytea) IS
    'an unguessable token for the ID';

CREATE FUNCTION @extschema@.snowflake_decrypt(token text, key bytea)
RETURNS bigint AS 'MODULE_PATHNAME'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_decrypt(text, bytea) IS
    'the token''s ID, or NULL if the token does not verify';
