// A guard has the form
//
//     CASE WHEN id < min_timestamped_id AND a masked condition IS NOT TRUE
//          THEN snowflake_private.raise_missing_timestamp(id, ...) ELSE true END IS NOT NULL
//
// The masked conditions are the user's with NULL, and with now(), for the time of each ID that
// holds none.  If both are still true, as through another arm of an OR, the row was not selected by
// its time.  For a plain comparison they are folded away.  The test for NULL makes the planner
// estimate that nearly every row passes.
#include "planner/guard_expression.h"

#include "planner/planner.h"
#include "server/timestamps.h"

namespace snowflake {
namespace {

// PostgreSQL copies a location to each child table, and takes any negative one to be unknown.
constexpr int guard_location = -3;

bool has_same_value(const TimeReference &left, const TimeReference &right) {
    return equal(left.value, right.value) && equal(left.layout, right.layout);
}

// True for a row whose ID holds no timestamp.
Expr *make_missing_timestamp_test(const TimeReference &reference) {
    if (reference.has_id()) {
        Node *limit = function_call(find_private_function("get_min_timestamped_id", {INT8OID}),
                                    INT8OID, list_of(reference.layout));
        return operation(Int8LessOperator, reinterpret_cast<Expr *>(reference.value),
                         reinterpret_cast<Expr *>(eval_const_expressions(nullptr, limit)));
    }
    const Layout layout =
        numbered_layout(DatumGetInt64(castNode(Const, reference.layout)->constvalue));
    const TimestampTz limit =
        can_decode(layout) ? to_timestamp(layout.position_of(layout.min_timestamped_id()).time)
                           : DT_NOBEGIN;
    return operation(get_opfamily_member(btree_family_of(TIMESTAMPTZOID), TIMESTAMPTZOID,
                                         TIMESTAMPTZOID, BTLessStrategyNumber),
                     reinterpret_cast<Expr *>(reference.value),
                     &makeConst(TIMESTAMPTZOID, -1, InvalidOid, sizeof(limit),
                                TimestampTzGetDatum(limit), false, FLOAT8PASSBYVAL)
                          ->xpr);
}

struct Mask {
    List *references;
    const TimeReference *missing;  // known to hold no timestamp
    bool uses_now;                 // and otherwise NULL; a comparison is true, and otherwise false
};

// Before 15.20, 16.16, 17.12 and 18.7, one of two copies of a hashed subplan can miss a rescan.  So
// a guard has no such copy, and takes its result to be unknown.
bool is_hashed_subplan(Node *node) {
    return IsA(node, AlternativeSubPlan) ||
           (IsA(node, SubPlan) && castNode(SubPlan, node)->useHashTable);
}

Node *mask_times(Node *node, void *context) {
    if (node == nullptr)
        return nullptr;
    if (is_hashed_subplan(node))
        return makeBoolConst(false, true);
    const auto &mask = *static_cast<Mask *>(context);
    for (const TimeReference *reference : each<TimeReference>(mask.references)) {
        if (reference->node != node)
            continue;
        Node *substitute =
            exprType(node) == BOOLOID ? makeBoolConst(mask.uses_now, false)
            : mask.uses_now
                ? function_call(F_NOW, TIMESTAMPTZOID, NIL)
                : reinterpret_cast<Node *>(makeNullConst(TIMESTAMPTZOID, -1, InvalidOid));
        return has_same_value(*reference, *mask.missing)
                   ? substitute
                   : make_case(make_missing_timestamp_test(*reference), substitute, node);
    }
    return mutate_tree(node, mask_times, context);
}

Expr *make_boolean_test(Node *condition, BoolTestType type) {
    BooleanTest *test = makeNode(BooleanTest);
    test->arg = reinterpret_cast<Expr *>(condition);
    test->booltesttype = type;
    test->location = -1;
    return &test->xpr;
}

Const *make_text_constant(const char *value) {
    return makeConst(TEXTOID, -1, DEFAULT_COLLATION_OID, -1, CStringGetTextDatum(value), false,
                     false);
}

// How the user would write the value, for the hint.  A column that has no location comes from a
// view's definition, whose table names are not in scope.
const char *format_value(const PlannerInfo *root, const TimeReference &reference) {
    const auto *column = reinterpret_cast<Var *>(strip_implicit_coercions(reference.value));
    if (!IsA(column, Var))
        return quote_identifier(
            get_rte_attribute_name(reference.column.table, reference.column.column));
    RangeTblEntry *table = planner_rt_fetch(column->varno, root);
    return quote_qualified_identifier(column->location >= 0 ? table->eref->aliasname : nullptr,
                                      get_rte_attribute_name(table, column->varattno));
}

Node *make_error_call(const PlannerInfo *root, Oid function, const TimeReference &reference) {
    const auto &[query, table, column] = reference.column;
    return function_call(
        function, BOOLOID,
        list_of(reference.value, reference.layout,
                makeConst(REGCLASSOID, -1, InvalidOid, sizeof(Oid), ObjectIdGetDatum(table->relid),
                          false, true),
                make_text_constant(get_attname(table->relid, column, false)),
                make_text_constant(format_value(root, reference)),
                makeBoolConst(is_read_as_current_user(query, table), !reference.has_one_source)));
}

}  // namespace

bool is_retention_guard(const Node *node) {
    return IsA(node, NullTest) &&
           reinterpret_cast<const NullTest *>(node)->location == guard_location;
}

List *make_guards(PlannerInfo *root, Node *condition, List *references, GuardPosition position) {
    if (references == NIL)
        return NIL;
    // Unlike an optimization, a guard is not left out for a user who may not call its function.
    const Oid raise_error =
        find_private_function("raise_missing_timestamp",
                              {ANYELEMENTOID, INT8OID, REGCLASSOID, TEXTOID, TEXTOID, BOOLOID});
    if (!OidIsValid(raise_error))
        return NIL;

    List *guards = NIL;
    const each<TimeReference> all(references);
    for (TimeReference **next = all.begin(); next != all.end(); next++) {
        const TimeReference &reference = **next;
        if (std::any_of(all.begin(), next, [&](const TimeReference *earlier) {
                return has_same_value(*earlier, reference);
            }))
            continue;

        List *tests = list_of(make_missing_timestamp_test(reference));
        if (position == GuardPosition::beside_condition) {
            Mask no_mask{};
            Node *copy = mask_times(condition, &no_mask);
            tests = lappend(
                tests, make_boolean_test(copy, equal(copy, condition) ? IS_TRUE : IS_NOT_FALSE));
        }
        if (position != GuardPosition::before_join) {
            List *masked = NIL;
            for (Mask mask :
                 {Mask{references, &reference, false}, Mask{references, &reference, true}})
                masked =
                    lappend(masked, make_boolean_test(mask_times(condition, &mask), IS_NOT_TRUE));
            tests = lappend(tests, make_orclause(masked));
        }
        Node *test =
            eval_const_expressions(root, reinterpret_cast<Node *>(make_ands_explicit(tests)));
        Node *choice =
            make_case(reinterpret_cast<Expr *>(test), make_error_call(root, raise_error, reference),
                      makeBoolConst(true, false));
        Expr *guard = copy_of(null_test(reinterpret_cast<Expr *>(choice), IS_NOT_NULL));
        castNode(NullTest, guard)->location = guard_location;
        guards = lappend(guards, guard);
    }
    return guards;
}

}  // namespace snowflake
