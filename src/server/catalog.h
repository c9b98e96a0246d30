// Reading PostgreSQL's catalogs, and finding the extension's own objects in them.
#pragma once

#include "server/trees.h"

namespace snowflake {

template <typename Form>
const Form &form(HeapTuple row) {
    return *reinterpret_cast<const Form *>(GETSTRUCT(row));
}

// A copy of the fixed part of an object's row.  Null if the object is gone.
template <typename Form>
const Form *cached_row(SysCacheIdentifier cache, Oid object) {
    HeapTuple row = SearchSysCacheCopy1(cache, ObjectIdGetDatum(object));
    return row != nullptr ? &form<Form>(row) : nullptr;
}

// A copy of any one field of that row.  0 if it is NULL, or the object is gone.
Datum cached_field(SysCacheIdentifier cache, Oid object, AttrNumber field);

// Copies of the rows that have these OIDs in the one or two fields that the index starts with.
using OidFields = std::initializer_list<std::pair<AttrNumber, Oid>>;
each<HeapTupleData> catalog_rows(Relation catalog, Oid index, OidFields fields);
// The same, for a catalog that is not open.
each<HeapTupleData> read_catalog(Oid catalog, Oid index, OidFields fields);

// The expression in a row of pg_attrdef.
Node *read_default_expression(HeapTuple row);

// Null if the table is no partition, or is gone.
PartitionBoundSpec *partition_bound(Oid table);

// The schema of the objects that users do not call.
constexpr const char *private_schema = "snowflake_private";

// Opens one of the sequences there.  Null if it is missing.
Relation open_private_sequence(const char *name, LOCKMODE lock);

// InvalidOid if the extension has yet to be updated to a version that has the function.
Oid find_private_function(const char *name, std::initializer_list<Oid> types);

// A call of one of the functions there.  Null if the user may not call it, or if the extension has
// yet to be updated to a version that has it.
Node *private_call(const char *name, Oid result, std::initializer_list<Oid> types, List *arguments);

}  // namespace snowflake
