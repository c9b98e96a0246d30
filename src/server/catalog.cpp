#include "server/catalog.h"

namespace snowflake {

Datum cached_field(SysCacheIdentifier cache, Oid object, AttrNumber field) {
    HeapTuple row = SearchSysCacheCopy1(cache, ObjectIdGetDatum(object));
    bool is_null = true;
    const Datum value = row == nullptr ? 0 : SysCacheGetAttr(cache, row, field, &is_null);
    return is_null ? 0 : value;
}

each<HeapTupleData> catalog_rows(Relation catalog, Oid index, OidFields fields) {
    ScanKeyData keys[2];
    int count = 0;
    for (const auto &[field, value] : fields)
        ScanKeyInit(&keys[count++], field, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(value));
    SysScanDesc scan = systable_beginscan(catalog, index, true, nullptr, count, keys);
    List *rows = NIL;
    while (HeapTuple row = systable_getnext(scan))
        rows = lappend(rows, heap_copytuple(row));
    systable_endscan(scan);
    return each<HeapTupleData>(rows);
}

each<HeapTupleData> read_catalog(Oid catalog_oid, Oid index, OidFields fields) {
    Relation catalog = table_open(catalog_oid, AccessShareLock);
    const each<HeapTupleData> rows = catalog_rows(catalog, index, fields);
    table_close(catalog, AccessShareLock);
    return rows;
}

Node *read_default_expression(HeapTuple row) {
    Relation catalog = table_open(AttrDefaultRelationId, AccessShareLock);
    bool is_null = false;
    const Datum tree = fastgetattr(row, Anum_pg_attrdef_adbin, catalog->rd_att, &is_null);
    table_close(catalog, AccessShareLock);
    return static_cast<Node *>(stringToNode(TextDatumGetCString(tree)));
}

PartitionBoundSpec *partition_bound(Oid table) {
    const Datum tree = cached_field(RELOID, table, Anum_pg_class_relpartbound);
    return tree == 0 ? nullptr
                     : castNode(PartitionBoundSpec, stringToNode(TextDatumGetCString(tree)));
}

Relation open_private_sequence(const char *name, LOCKMODE lock) {
    const Oid oid = get_relname_relid(name, get_namespace_oid(private_schema, true));
    Relation sequence = OidIsValid(oid) ? try_relation_open(oid, lock) : nullptr;
    if (sequence == nullptr || sequence->rd_rel->relkind == RELKIND_SEQUENCE)
        return sequence;
    relation_close(sequence, lock);
    return nullptr;
}

Oid find_private_function(const char *name, std::initializer_list<Oid> types) {
    return GetSysCacheOid3(
        PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(name),
        PointerGetDatum(buildoidvector(types.begin(), static_cast<int>(types.size()))),
        ObjectIdGetDatum(get_namespace_oid(private_schema, true)));
}

Node *private_call(const char *name, Oid result, std::initializer_list<Oid> types,
                   List *arguments) {
    const Oid function = find_private_function(name, types);
    const bool callable = OidIsValid(function) && may_execute(function) == ACLCHECK_OK;
    return callable ? function_call(function, result, arguments) : nullptr;
}

}  // namespace snowflake
