#include "server/column_layouts.h"

#include "server/catalog.h"
#include "server/row.h"

namespace snowflake {
namespace {

struct Search {
    ColumnLayout found;
    bool computing;  // within the arguments of a function or an operator
};

bool find_generators(Node *node, void *context) {
    auto &search = *static_cast<Search *>(context);
    if (node == nullptr)
        return false;
    const auto *call = reinterpret_cast<FuncExpr *>(node);
    if (IsA(node, FuncExpr) && is_generator(call->funcid)) {
        const StatedLayout layout = layout_of(call, 0);
        std::optional<StatedLayout> &earlier = search.found.layout;
        const bool agrees =
            !std::exchange(search.found.generates, true) ||
            (earlier && earlier->bits == layout.bits && equal(earlier->epoch, layout.epoch));
        earlier = agrees && !search.computing ? std::optional(layout) : std::nullopt;
        return false;
    }
    const bool outside = search.computing;
    search.computing = outside || IsA(node, OpExpr) ||
                       (IsA(node, FuncExpr) && call->funcformat != COERCE_IMPLICIT_CAST);
    walk_tree(node, find_generators, context);
    search.computing = outside;
    return false;
}

std::optional<int64_t> number_of(StatedLayout layout) {
    if (layout.bits == 53)
        return layout53_number;
    const std::optional<Millis> epoch = get_constant_epoch(layout);
    return epoch && can_generate({*epoch}) ? std::optional{epoch->count()} : std::nullopt;
}

Node *read_column_default(const FormData_pg_attribute &column) {
    if (!column.atthasdef)
        return get_typdefault(column.atttypid);
    for (HeapTuple row : read_catalog(AttrDefaultRelationId, AttrDefaultIndexId,
                                      {{Anum_pg_attrdef_adrelid, column.attrelid}}))
        if (form<FormData_pg_attrdef>(row).adnum == column.attnum)
            return read_default_expression(row);
    return nullptr;
}

List *add_column(List *columns, Oid table, AttrNumber column) {
    for (const SourceColumn *known : each<SourceColumn>(columns))
        if (known->table == table && known->column == column)
            return columns;
    return lappend(columns, allocated(SourceColumn{table, column, {}}));
}

List *add_referenced_columns(List *columns, const SourceColumn &source) {
    for (HeapTuple row : read_catalog(ConstraintRelationId, ConstraintRelidTypidNameIndexId,
                                      {{Anum_pg_constraint_conrelid, source.table}})) {
        const auto &key = form<FormData_pg_constraint>(row);
        if (key.contype != CONSTRAINT_FOREIGN || OidIsValid(key.conparentid))
            continue;
        int column_count = 0;
        AttrNumber referencing[INDEX_MAX_KEYS];
        AttrNumber referenced[INDEX_MAX_KEYS];
        DeconstructFkConstraintRow(row, &column_count, referencing, referenced, nullptr, nullptr,
                                   nullptr, nullptr, nullptr);
        for (int i = 0; i < column_count; i++)
            if (referencing[i] == source.column)
                columns = add_column(columns, key.confrelid, referenced[i]);
    }
    return columns;
}

// Adds the columns of the same name in the table's parents, or in its children.
List *add_inherited_columns(List *columns, const SourceColumn &source, bool of_children) {
    const char *name = get_attname(source.table, source.column, true);
    if (name == nullptr)
        return columns;
    const Oid index = of_children ? InheritsParentIndexId : InheritsRelidSeqnoIndexId;
    const AttrNumber field = of_children ? Anum_pg_inherits_inhparent : Anum_pg_inherits_inhrelid;
    for (HeapTuple row : read_catalog(InheritsRelationId, index, {{field, source.table}})) {
        const auto &link = form<FormData_pg_inherits>(row);
        const Oid table = of_children ? link.inhrelid : link.inhparent;
        columns = add_column(columns, table, get_attnum(table, name));
    }
    return columns;
}

}  // namespace

ColumnLayout column_layout(Oid relation, AttrNumber column) {
    HeapTuple row = column > 0 ? SearchSysCacheCopyAttNum(relation, column) : nullptr;
    if (row == nullptr)
        return {};
    const auto &attribute = form<FormData_pg_attribute>(row);
    const bool is_identity = attribute.attidentity != '\0';
    Node *expression = is_identity ? nullptr : read_column_default(attribute);
    Search search{};
    search.found.has_default = is_identity || expression != nullptr;
    find_generators(expression, &search);
    return search.found;
}

List *find_source_columns(Oid table, AttrNumber column, bool include_children) {
    List *sources = NIL;
    List *columns = add_column(NIL, table, column);
    for (int i = 0; i < list_length(columns); i++) {
        CHECK_FOR_INTERRUPTS();
        auto *source = static_cast<SourceColumn *>(list_nth(columns, i));
        source->default_layout = column_layout(source->table, source->column);
        if (source->default_layout.has_default) {
            sources = lappend(sources, source);
            continue;
        }
        columns = add_referenced_columns(columns, *source);
        columns = add_inherited_columns(columns, *source, false);
        if (include_children)
            columns = add_inherited_columns(columns, *source, true);
    }
    return sources;
}

SQL_FUNCTION(snowflake_column_layout) {
    const auto [has_default, generates, layout] =
        column_layout(PG_GETARG_OID(0), PG_GETARG_INT16(1));
    const std::optional<int64_t> number = layout ? number_of(*layout) : std::nullopt;
    return HeapTupleGetDatum(
        form_row(result_type(fcinfo),
                 {has_default, generates, only_if(number.has_value(), number.value_or(0))}));
}

SQL_FUNCTION(snowflake_find_source_columns) {
    InitMaterializedSRF(fcinfo, 0);
    const Oid table = PG_GETARG_OID(0);
    const AttrNumber column = get_attnum(table, NameStr(*PG_GETARG_NAME(1)));
    for (const SourceColumn *source : each<SourceColumn>(find_source_columns(table, column, true)))
        put_row(fcinfo, {source->table, int{source->column}});
    return 0;
}

}  // namespace snowflake
