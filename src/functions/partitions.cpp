// The bounds of a table's partitions.  A query on the catalogs would not do: under REPEATABLE READ
// it could list a table that has since been detached, and that table would be dropped.
#include "server/catalog.h"
#include "server/row.h"

namespace snowflake {
namespace {

// NULL for MINVALUE and MAXVALUE.
Column bound_of(const List *datums) {
    const auto *bound = linitial_node(PartitionRangeDatum, datums);
    if (bound->kind != PARTITION_RANGE_DATUM_VALUE)
        return {};
    const Const *value = castNode(Const, bound->value);
    if (getBaseType(value->consttype) != INT8OID)
        ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
                errmsg("the partition key is not of type bigint"));
    return DatumGetInt64(value->constvalue);
}

}  // namespace

SQL_FUNCTION(snowflake_partition_ranges) {
    InitMaterializedSRF(fcinfo, 0);
    for (HeapTuple row : read_catalog(InheritsRelationId, InheritsParentIndexId,
                                      {{Anum_pg_inherits_inhparent, PG_GETARG_OID(0)}})) {
        const auto &link = form<FormData_pg_inherits>(row);
        const PartitionBoundSpec *bound = partition_bound(link.inhrelid);
        if (!link.inhdetachpending && bound != nullptr && bound->lowerdatums != NIL)
            put_row(fcinfo,
                    {link.inhrelid, bound_of(bound->lowerdatums), bound_of(bound->upperdatums)});
    }
    return 0;
}

}  // namespace snowflake
