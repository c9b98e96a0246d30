// Locks on all that a conversion changes.  LOCK TABLE will not do: it refuses materialized views,
// sequences and indexes, goes on from a view to its tables, and does not keep GRANT out.
#include "server/catalog.h"

namespace snowflake {
namespace {

// GRANT and ALTER FUNCTION lock no object, so only a lock on the catalog's row holds them back.
void lock_row(Relation catalog, HeapTuple row) {
    TupleTableSlot *slot = table_slot_create(catalog, nullptr);
    TM_FailureData failure;
    if (table_tuple_lock(catalog, &row->t_self, GetActiveSnapshot(), slot,
                         GetCurrentCommandId(true), LockTupleNoKeyExclusive, LockWaitBlock, 0,
                         &failure) != TM_Ok)
        ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
                errmsg("a row of %s was changed concurrently", RelationGetRelationName(catalog)));
    ExecDropSingleTupleTableSlot(slot);
}

// Locks the rows whose primary key starts with the OID.
void lock_rows(Oid catalog_oid, Oid object) {
    Relation catalog = table_open(catalog_oid, RowShareLock);
    for (HeapTuple row : catalog_rows(catalog, primary_key_index(catalog), {{1, object}}))
        lock_row(catalog, row);
    table_close(catalog, RowShareLock);
}

// InvalidOid if the object is gone.
Oid owner_of(Oid catalog_oid, Oid object) {
    Relation catalog = table_open(catalog_oid, AccessShareLock);
    HeapTuple row = get_catalog_object_by_oid(catalog, get_object_attnum_oid(catalog_oid), object);
    bool is_null = false;
    const Oid owner = row == nullptr
                          ? InvalidOid
                          : DatumGetObjectId(fastgetattr(row, get_object_attnum_owner(catalog_oid),
                                                         catalog->rd_att, &is_null));
    table_close(catalog, AccessShareLock);
    return owner;
}

// The table at the key's other end, or InvalidOid.
Oid other_end(Oid foreign_key, Oid table) {
    const auto *key = cached_row<FormData_pg_constraint>(CONSTROID, foreign_key);
    if (key == nullptr || (key->conrelid != table && key->confrelid != table))
        return InvalidOid;
    return key->conrelid == table ? key->confrelid : key->conrelid;
}

}  // namespace

// The caller must own the object or, as for ALTER TABLE, the other end of the given foreign key.
SQL_FUNCTION(snowflake_lock_object) {
    const Oid catalog = PG_GETARG_OID(0), object = PG_GETARG_OID(1), foreign_key = PG_GETARG_OID(2);
    const bool with_rows = PG_GETARG_BOOL(3);
    const bool is_relation = catalog == RelationRelationId;
    if (!is_relation && ((catalog != ProcedureRelationId && catalog != StatisticExtRelationId) ||
                         OidIsValid(foreign_key)))
        ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
                errmsg("only relations, functions and statistics can be locked"));
    PreventCommandIfReadOnly("ALTER TABLE");

    const Oid owner =
        owner_of(catalog, OidIsValid(foreign_key) ? other_end(foreign_key, object) : object);
    if (!OidIsValid(owner))
        PG_RETURN_VOID();  // the survey that follows will not find it either
    if (object < FirstNormalObjectId || !has_privs_of_role(GetUserId(), owner))
        ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
                errmsg("permission denied to lock %s", getObjectDescriptionOids(catalog, object)));

    if (is_relation)
        LockRelationOid(object, AccessExclusiveLock);
    else
        LockDatabaseObject(catalog, object, 0, AccessExclusiveLock);

    if (with_rows && !OidIsValid(foreign_key)) {
        lock_rows(catalog, object);
        const char kind = is_relation ? get_rel_relkind(object) : '\0';
        // These are created anew, so what is set on their columns and row types is at stake too.
        if (kind == RELKIND_VIEW || kind == RELKIND_MATVIEW) {
            lock_rows(AttributeRelationId, object);
            LockDatabaseObject(TypeRelationId, get_rel_type_id(object), 0, AccessExclusiveLock);
            lock_rows(TypeRelationId, get_rel_type_id(object));
        }
        AcceptInvalidationMessages();
    }
    PG_RETURN_VOID();
}

// Whether ALTER TABLE would refuse because of a cursor or of trigger events in this session.
SQL_FUNCTION(snowflake_is_in_use) {
    Relation relation = try_relation_open(PG_GETARG_OID(0), AccessShareLock);
    if (relation == nullptr)
        PG_RETURN_BOOL(false);
    const bool in_use = relation->rd_refcnt > 1 || AfterTriggerPendingOnRel(relation->rd_id);
    relation_close(relation, AccessShareLock);
    PG_RETURN_BOOL(in_use);
}

}  // namespace snowflake
