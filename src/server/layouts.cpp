#include "server/layouts.h"

#include "server/catalog.h"
#include "server/folded_bounds.h"

namespace snowflake {
namespace {

// Our functions are known by their C symbols, as their names, schema and OIDs can all vary.
std::string_view symbol_of(Oid function) {
    HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
    if (!HeapTupleIsValid(tuple))
        return {};
    bool is_null = true;
    const Datum source = SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosrc, &is_null);
    const bool in_c = form<FormData_pg_proc>(tuple).prolang == ClanguageId;
    const char *symbol = in_c ? TextDatumGetCString(source) : "";
    ReleaseSysCache(tuple);
    return symbol;
}

constexpr uint32 layout_marker_hash = 0x534e4f57;

// PostgreSQL appends its own dependencies, so the marker stays first.
bool has_layout_marker(const PlannerInfo *root) {
    const List *dependencies = root->glob->invalItems;
    return dependencies != NIL &&
           linitial_node(PlanInvalItem, dependencies)->hashValue == layout_marker_hash;
}

}  // namespace

// The support function of all that suit only one layout.  It marks them, and has the planner load
// the library.  It also tells the hooks that the statement may call any, by a plan dependency that
// matches no real function but by a harmless hash collision.  The released scripts fix its name.
SQL_FUNCTION(snowflake_timestamp_support) {
    const auto *request = reinterpret_cast<SupportRequestSimplify *>(PG_GETARG_POINTER(0));
    if (IsA(request, SupportRequestSimplify) && request->root != nullptr &&
        !has_layout_marker(request->root)) {
        PlanInvalItem *marker = makeNode(PlanInvalItem);
        marker->cacheId = PROCOID;
        marker->hashValue = layout_marker_hash;
        request->root->glob->invalItems = lcons(marker, request->root->glob->invalItems);
    }
    PG_RETURN_POINTER(nullptr);
}

bool may_use_layouts(const PlannerInfo *root) {
    return has_layout_marker(root) || has_folded_bounds(root);
}

bool has_a_layout(Oid function) {
    const Oid support = function >= FirstNormalObjectId ? get_func_support(function) : InvalidOid;
    if (!OidIsValid(support))
        return false;
    FmgrInfo info;
    fmgr_info(support, &info);
    return info.fn_addr == snowflake_timestamp_support;
}

int bits_of(Oid function) { return symbol_of(function).rfind("snowflake53_", 0) == 0 ? 53 : 64; }

// Until a call is planned, its named arguments are in the order in which they were written.
Node *get_argument(const FuncExpr *call, int index) {
    for (Node *argument : each<Node>(call->args))
        if (IsA(argument, NamedArgExpr) && castNode(NamedArgExpr, argument)->argnumber == index)
            return reinterpret_cast<Node *>(castNode(NamedArgExpr, argument)->arg);
    return index < list_length(call->args) ? static_cast<Node *>(list_nth(call->args, index))
                                           : nullptr;
}

StatedLayout layout_of(const FuncExpr *call, int epoch_argument) {
    if (Node *epoch = get_argument(call, epoch_argument))
        return {64, epoch};
    return {bits_of(call->funcid), int8_constant(default_epoch.count())};
}

// A table's owner writes its defaults, so no other function is run for whoever reads them.
std::optional<Millis> get_constant_epoch(StatedLayout layout) {
    if (const auto *call = reinterpret_cast<FuncExpr *>(layout.epoch);
        IsA(call, FuncExpr) &&
        (call->funcid == F_INT8_INT4 || symbol_of(call->funcid) == "snowflake_epoch") &&
        IsA(linitial(call->args), Const))
        layout.epoch = eval_const_expressions(nullptr, layout.epoch);
    const auto *epoch = reinterpret_cast<Const *>(layout.epoch);
    if (!IsA(epoch, Const) || epoch->constisnull)
        return std::nullopt;
    return Millis{DatumGetInt64(epoch->constvalue)};
}

bool is_generator(Oid function) {
    const std::string_view symbol = symbol_of(function);
    return symbol == "snowflake_next_id" || symbol == "snowflake53_id";
}

}  // namespace snowflake
