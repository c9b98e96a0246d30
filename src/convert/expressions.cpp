// What the converter needs to know of stored expressions.
#include "convert/expressions.h"

#include "convert/roles.h"
#include "server/catalog.h"
#include "server/row.h"

namespace snowflake {
namespace {

struct Facts {
    ArrayBuildState *columns;
    bool is_volatile;
    bool calls_nextval;
    bool narrows;
};

bool is_narrow(Oid type) {
    const Oid element = get_base_element_type(type);
    const Oid base = getBaseType(OidIsValid(element) ? element : type);
    return base == INT2OID || base == INT4OID;
}

bool is_nextval(Node *node) {
    return IsA(node, FuncExpr) && castNode(FuncExpr, node)->funcid == F_NEXTVAL;
}

// A cast between integer types can also be written as a call, such as int8(id).
bool is_cast(const FuncExpr *call) {
    const std::initializer_list<Oid> by_name = {F_INT2_INT4, F_INT2_INT8, F_INT4_INT2,
                                                F_INT4_INT8, F_INT8_INT2, F_INT8_INT4};
    return call->funcformat == COERCE_EXPLICIT_CAST || call->funcformat == COERCE_IMPLICIT_CAST ||
           std::find(by_name.begin(), by_name.end(), call->funcid) != by_name.end();
}

// What a cast is applied to, or null if the node is no cast.
Node *cast_argument(Node *node) {
    Expr *argument = nullptr;
    if (IsA(node, RelabelType))
        argument = castNode(RelabelType, node)->arg;
    else if (IsA(node, CoerceViaIO))
        argument = castNode(CoerceViaIO, node)->arg;
    else if (IsA(node, ArrayCoerceExpr))
        argument = castNode(ArrayCoerceExpr, node)->arg;
    else if (IsA(node, CoerceToDomain))
        argument = castNode(CoerceToDomain, node)->arg;
    else if (IsA(node, FuncExpr) && is_cast(castNode(FuncExpr, node)))
        argument = static_cast<Expr *>(linitial(castNode(FuncExpr, node)->args));
    return reinterpret_cast<Node *>(argument);
}

Node *without_casts(Node *node) {
    while (Node *argument = cast_argument(node))
        node = argument;
    return node;
}

// A cast to integer or smallint of something that could be an ID.
bool narrows(Node *node) {
    // JSON and XML are cast by the types that a query declares for them.
    const List *declared = IsA(node, RangeTblFunction)
                               ? castNode(RangeTblFunction, node)->funccoltypes
                           : IsA(node, TableFunc) ? castNode(TableFunc, node)->coltypes
                                                  : NIL;
    for (int i = 0; i < list_length(declared); i++)
        if (is_narrow(list_nth_oid(declared, i)))
            return true;
    if (is_json_query(node))
        return is_narrow(exprType(node));

    Node *argument = cast_argument(node);
    if (argument == nullptr || !is_narrow(exprType(node)))
        return false;
    const Node *origin = without_casts(argument);
    return !is_narrow(exprType(argument)) && exprType(argument) != BOOLOID && !IsA(origin, Const) &&
           !IsA(origin, CaseTestExpr) && !is_nextval(argument);
}

bool gather(Node *node, void *context) {
    if (node == nullptr)
        return false;
    auto &facts = *static_cast<Facts *>(context);
    if (IsA(node, Var))
        accumArrayResult(facts.columns, Int16GetDatum(castNode(Var, node)->varattno), false,
                         INT2OID, CurrentMemoryContext);
    facts.is_volatile |= check_functions_in_node(
        node, [](Oid function, void *) { return func_volatile(function) == PROVOLATILE_VOLATILE; },
        nullptr);
    facts.calls_nextval |= is_nextval(node);
    facts.narrows |= narrows(node);
    return walk_tree(node, gather, context);
}

const char *function_name(Oid function) {
    return psprintf("%u.%s", get_func_namespace(function), get_func_name(function));
}

bool gather_words(Node *node, void *hashes) {
    if (node == nullptr)
        return false;
    if (Node *argument = cast_argument(node))
        return gather_words(argument, hashes);
    const char *word = nullptr;
    if (const auto *constant = reinterpret_cast<Const *>(node);
        IsA(node, Const) && type_is_enum(constant->consttype)) {  // its label can be changed
        word = psprintf("%u", DatumGetObjectId(constant->constvalue));
    } else if (IsA(node, Const) && !constant->constisnull) {
        Oid output = InvalidOid;
        bool is_varlena = false;
        getTypeOutputInfo(constant->consttype, &output, &is_varlena);
        word = OidOutputFunctionCall(output, constant->constvalue);
    } else if (IsA(node, OpExpr)) {
        const Oid op = castNode(OpExpr, node)->opno;
        word = psprintf("%u.%s", get_func_namespace(get_opcode(op)), get_opname(op));
    } else if (IsA(node, Aggref)) {
        word = function_name(castNode(Aggref, node)->aggfnoid);
    } else if (IsA(node, FuncExpr)) {
        word = function_name(castNode(FuncExpr, node)->funcid);
    }
    if (auto &list = *static_cast<List **>(hashes); word != nullptr)
        list = lappend_oid(list, text_hash(word));
    return walk_tree(node, gather_words, hashes);
}

}  // namespace

uint32 expression_hash(Node *tree) {
    List *hashes = NIL;
    gather_words(tree, &hashes);
    list_sort(hashes, list_oid_cmp);
    list_deduplicate_oid(hashes);
    uint32 hash = 0;
    for (int i = 0; i < list_length(hashes); i++)
        hash = hash_combine(hash, list_nth_oid(hashes, i));
    return hash;
}

SQL_FUNCTION(snowflake_is_narrow) { PG_RETURN_BOOL(is_narrow(PG_GETARG_OID(0))); }

SQL_FUNCTION(snowflake_expression_facts) {
    auto *tree = static_cast<Node *>(stringToNode(text_to_cstring(PG_GETARG_TEXT_PP(0))));
    Facts facts{initArrayResult(INT2OID, CurrentMemoryContext, false), false, false, false};
    gather(tree, &facts);

    Node *top = facts.calls_nextval ? without_casts(tree) : nullptr;
    const bool only_nextval =
        top != nullptr && is_nextval(top) &&
        IsA(without_casts(static_cast<Node *>(linitial(castNode(FuncExpr, top)->args))), Const);
    Column columns{false};
    columns.value = makeArrayResult(facts.columns, CurrentMemoryContext);
    return HeapTupleGetDatum(
        form_row(result_type(fcinfo),
                 {columns, facts.is_volatile, facts.calls_nextval, only_nextval, facts.narrows}));
}

// A partition's own bound as a condition.  It leaves out the tests for NULL, so that a column whose
// value is unknown makes it NULL and not false.  Any new ID may fall into a hash partition.
SQL_FUNCTION(snowflake_partition_condition) {
    const Oid partition = PG_GETARG_OID(0);
    relation_close(relation_open(partition, AccessShareLock), NoLock);
    PartitionBoundSpec *bound = partition_bound(partition);
    if (bound == nullptr || bound->strategy == PARTITION_STRATEGY_HASH)
        PG_RETURN_TEXT_P(cstring_to_text("true"));

    Relation parent = relation_open(get_partition_parent(partition, true), AccessShareLock);
    // Reading a partition key for the first time evaluates the constant parts of its expressions.
    const Caller caller = become(parent->rd_rel->relowner, "pg_catalog, pg_temp");
    List *conditions = NIL;
    for (Node *condition : each<Node>(get_qual_from_partbound(parent, bound)))
        if (!IsA(condition, NullTest) || castNode(NullTest, condition)->nulltesttype == IS_NULL)
            conditions = lappend(conditions, condition);
    return_to(caller);
    const char *text = deparse_expression(
        reinterpret_cast<Node *>(make_ands_explicit(conditions)),
        deparse_context_for(RelationGetRelationName(parent), RelationGetRelid(parent)), false,
        false);
    relation_close(parent, NoLock);
    PG_RETURN_TEXT_P(cstring_to_text(text));
}

}  // namespace snowflake
