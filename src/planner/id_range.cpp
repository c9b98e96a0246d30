// Why it is correct: an ID's time rises with the ID, so "time > t" is "id > the last ID of t", and
// likewise for the other comparisons.  A negative ID makes the comparison NULL and the range false.
// Neither is true, and AND and OR keep it so, which is why nothing else is descended through.  A
// value that is too large for its layout makes the comparison fail, and an exact range false.
#include "planner/id_range.h"

#include "server/layouts.h"
#include "server/timestamps.h"

namespace snowflake {
namespace {

// "expression <strategy> value".  To be within a range of times counts as being equal to it.
struct Comparison {
    TimeExpression expression;
    int strategy;
    Node *value;
};

std::optional<Comparison> as_comparison(Oid op, List *operands, Index relid) {
    for (const int side : {0, 1}) {
        auto *operand = static_cast<Node *>(list_nth(operands, side));
        std::optional<TimeExpression> expression = as_time_expression(operand, relid);
        if (!expression)
            continue;
        auto *value = static_cast<Node *>(list_nth(operands, 1 - side));
        const Oid type = getBaseType(exprType(value));
        if (op == (side == 0 ? OID_RANGE_ELEM_CONTAINED_OP : OID_RANGE_CONTAINS_ELEM_OP) &&
            is_range_of_times(type))
            return Comparison{*expression, BTEqualStrategyNumber, value};

        const bool is_interval = exprType(operand) == INTERVALOID;
        int strategy = get_op_opfamily_strategy(
            op, btree_family_of(is_interval ? INTERVALOID : TIMESTAMPTZOID));
        if (strategy == InvalidStrategy ||
            (!is_interval && type != TIMESTAMPTZOID && type != TIMESTAMPOID && type != DATEOID))
            return std::nullopt;
        if ((side == 1) != (*expression->steps == Step::until))
            strategy = BTCommuteStrategyNumber(strategy);

        // Between an instant and a local value, PostgreSQL converts the local one.
        const bool instant = exprType(operand) == TIMESTAMPTZOID;
        if (!instant && type == TIMESTAMPTZOID)
            expression->wrap(Step::to_instant, NIL);
        else if (instant && type != TIMESTAMPTZOID)
            expression->wrap(Step::local_value, NIL);
        return Comparison{*expression, strategy, value};
    }
    return std::nullopt;
}

// The greatest ID before the comparison can hold, or with "upper", the greatest for which it can.
// Null if the extension's function for it is missing or forbidden.
Node *bound(const Comparison &comparison, bool upper, List *description) {
    const TimeExpression &expression = comparison.expression;
    const Oid type = getBaseType(exprType(comparison.value));
    // bound() raises an error on a bad epoch, which a query that reads no row must not.
    if (!expression.is_plain() || is_range_of_times(type))
        return private_call(
            "expression_bound", INT8OID, {TEXTOID, INT4OID, BOOLOID, INT8OID, ANYOID},
            list_insert_nth(list_copy(description), 2, makeBoolConst(upper, false)));

    const bool through = comparison.strategy == BTGreaterStrategyNumber ||
                         (upper && comparison.strategy != BTLessStrategyNumber);
    return private_call(
        "bound", INT8OID, {type, BOOLOID, INT8OID},
        list_of(comparison.value, makeBoolConst(through, false), expression.decoder.layout));
}

// Arithmetic on times fails only at the ends of their range, which does not count.
bool may_fail(Node *node, void * /*context*/) {
    const auto fails = [](Oid function, void * /*context*/) {
        const Step *step = find_step(function, 0);
        step = step != nullptr ? step : find_step(function, 1);
        return step != nullptr ? step->can_fail()
                               : !get_func_leakproof(function) && !has_a_layout(function);
    };
    return node != nullptr &&
           (check_functions_in_node(node, fails, nullptr) || walk_tree(node, may_fail, nullptr));
}

// The conditions of the clause's outer join on the outer row alone, in the order in which the join
// would evaluate them: the cheapest first.  NIL if no other condition of that join may fail.
List *find_outer_conditions(PlannerInfo *root, const RelOptInfo *rel, const RestrictInfo *clause) {
    const auto get_cost = [&](void *condition) {
        QualCost cost;
        cost_qual_eval_node(&cost, static_cast<Node *>(condition), root);
        return cost.per_tuple;
    };
    List *conditions = NIL;
    List *scan_clauses = NIL;
    for (const RestrictInfo *other : each<RestrictInfo>(rel->joininfo)) {
        if (!are_in_same_outer_join(other, clause))
            continue;
        if (bms_overlap(other->clause_relids, rel->relids)) {
            scan_clauses = lappend(scan_clauses, other->clause);
            continue;
        }
        int index = list_length(conditions);
        while (index > 0 && get_cost(list_nth(conditions, index - 1)) > get_cost(other->clause))
            index--;
        conditions = list_insert_nth(conditions, index, other->clause);
    }
    return conditions != NIL && may_fail(reinterpret_cast<Node *>(scan_clauses), nullptr)
               ? conditions
               : NIL;
}

// Whether one condition in an arm of an OR may be what keeps another from failing.  The bounds of
// every arm are computed, whatever its other conditions say.
bool has_arm_that_may_fail(Expr *clause) {
    const each<Node> arms(is_orclause(clause) ? castNode(BoolExpr, clause)->args : NIL);
    return std::any_of(arms.begin(), arms.end(),
                       [](Node *arm) { return is_andclause(arm) && may_fail(arm, nullptr); });
}

// Memoize would compute its key from all the join clauses before the outer conditions, and could
// reuse the empty result of an outer row that failed those.  It needs these operators to hash the
// key.
void prevent_memoize(PlannerInfo *root, const RelOptInfo *rel) {
    for (; rel != nullptr; rel = parent_of(root, rel))
        for (RestrictInfo *clause : each<RestrictInfo>(rel->joininfo))
            if (find_outer_conditions(root, rel, clause) != NIL)
                clause->left_hasheqoperator = clause->right_hasheqoperator = InvalidOid;
}

}  // namespace

// A range takes microseconds to plan, and a millisecond for JIT to compile, in every partition.
// PostgreSQL also takes quadratic time over the conditions on one index.  So the tables of a query
// share a fixed number, and a scan gets only as many as add little to what it would cost without
// them.
int most_ranges(PlannerInfo *root, RelOptInfo *rel, Use use) {
    constexpr int for_all = 256;
    constexpr int a_few = 4;
    // What a scan must cost to be worth one range.
    constexpr Cost in_a_table = 12;
    constexpr Cost in_a_partition = 64;  // more than a new and empty one is assumed to
    constexpr Cost if_compiled = 500;

    const int scans = IS_OTHER_REL(rel) ? std::max(list_length(root->append_rel_list), 1) : 1;
    const int share = std::max(for_all / scans, a_few);
    const each<Path> paths(rel->pathlist);
    Path **cheapest = std::find_if(paths.begin(), paths.end(),
                                   [](const Path *path) { return path->param_info == nullptr; });
    if (cheapest == paths.end() || !enable_seqscan)  // a foreign server's cost is not known yet
        return rel->fdwroutine != nullptr ? a_few : share;

    const bool prunes = has_children(root, rel);
    const bool repeats =
        use == Use::join || (root->parent_root != nullptr && root->parent_root->plan_params != NIL);
    const Cost cost = (*cheapest)->total_cost;
    const bool compiles = jit_enabled && jit_above_cost >= 0 && cost > jit_above_cost;
    const Cost for_each = !prunes && compiles ? if_compiled
                          : scans > 1         ? in_a_partition
                                              : in_a_table;
    const double times = repeats ? std::max(for_all / scans, 1) : 1;
    return static_cast<int>(std::clamp<Cost>(times * cost / for_each, prunes ? a_few : 0, share));
}

bool RangeFinder::can_use(const Decoder &decoder, List *inputs) const {
    const each<IndexOptInfo> indexes(rel->indexlist);
    if (is_for_index() &&
        std::none_of(indexes.begin(), indexes.end(),
                     [&](const IndexOptInfo *index) { return key_column(index, decoder) >= 0; }))
        return false;
    auto *node = reinterpret_cast<Node *>(inputs);
    const bool varies = use == Use::join ? bms_overlap(rel->relids, pull_varnos(root, node))
                                         : contain_var_clause(node);
    return !varies && !contain_volatile_functions(node) && !contain_subplans(node);
}

// Of a row, as in "(time, id) < (t, n)", the first columns may also be equal.
List *RangeFinder::bounds_of(Expr *clause, Oid op, List *operands, bool first_of_row) {
    std::optional<Comparison> comparison = as_comparison(op, operands, rel->relid);
    if (!comparison || !has_room_for(1))
        return NIL;
    const TimeExpression &expression = comparison->expression;
    const Decoder &decoder = expression.decoder;
    List *inputs = list_concat(list_of(decoder.layout, comparison->value), expression.arguments);
    if (list_length(inputs) > FUNC_MAX_ARGS - 3 || !can_use(decoder, inputs))
        return NIL;

    // An outer join checks its outer conditions only after the scan, but they may be what keeps a
    // bound, or another join clause that the scan evaluates, from failing.  So a bound for an index
    // is NULL, and selects nothing, unless they hold.  Partition pruning cannot use that, as it is
    // not repeated when only their parameters change.
    auto *outer = reinterpret_cast<Node *>(outer_conditions);
    const bool is_conditional = outer != nullptr && is_for_index();
    // Before 15.20, 16.16, 17.12 and 18.7, one of two copies of a hashed subplan can miss a rescan.
    if (is_conditional ? contain_volatile_functions(outer) || contain_subplans(outer)
                       : outer != nullptr && may_fail(reinterpret_cast<Node *>(inputs), nullptr))
        return NIL;
    if (is_conditional)
        prevent_memoize(root, rel);

    int &strategy = comparison->strategy;
    if (first_of_row)
        strategy = strategy < BTEqualStrategyNumber ? BTLessEqualStrategyNumber
                                                    : BTGreaterEqualStrategyNumber;
    List *description = list_concat(
        list_of(makeConst(TEXTOID, -1, DEFAULT_COLLATION_OID, -1,
                          CStringGetTextDatum(expression.steps), false, false),
                makeConst(INT4OID, -1, InvalidOid, sizeof(int32), strategy, false, true)),
        inputs);

    Range range{clause, nullptr, NIL, nullptr, expression.is_plain() && !first_of_row,
                NIL,    decoder};
    for (const bool upper : {false, true}) {
        if (upper ? strategy > BTEqualStrategyNumber : strategy < BTEqualStrategyNumber)
            continue;
        Node *limit = eval_const_expressions(root, bound(*comparison, upper, description));
        if (limit == nullptr || (use == Use::constants && !IsA(limit, Const)))
            return NIL;
        const int side = upper ? BTLessEqualStrategyNumber : BTGreaterStrategyNumber;
        if (is_conditional)
            limit = make_case(make_ands_explicit(copy_of(outer_conditions)), limit);
        range.bounds = lappend(range.bounds, compare_id(decoder, side, limit));
    }
    if (strategy < BTEqualStrategyNumber)
        range.edge = compare_id(decoder, BTGreaterEqualStrategyNumber, int8_constant(0));
    if (strategy > BTEqualStrategyNumber && decoder.greatest_id() < max_id)
        range.edge =
            compare_id(decoder, BTLessEqualStrategyNumber, int8_constant(decoder.greatest_id()));
    range.is_timestamp_equality = use == Use::join && range.exact &&
                                  strategy == BTEqualStrategyNumber &&
                                  !is_range_of_times(getBaseType(exprType(comparison->value)));
    if (!range.exact && !first_of_row)
        range.certainly = list_insert_nth(description, 2, decoder.id);
    found = lappend(found, allocated(range));
    if (!or_null)
        return list_copy(range.bounds);
    return list_of(
        make_orclause(list_of(make_ands_explicit(range.bounds), null_test(decoder.id, IS_NULL))));
}

// "x IN (a, b)" as "x = a OR x = b", or null.
Node *RangeFinder::spelled_out(ScalarArrayOpExpr *in) const {
    auto *operand = static_cast<Expr *>(linitial(in->args));
    auto *array = static_cast<Node *>(lsecond(in->args));
    if (!in->useOr || !as_time_expression(reinterpret_cast<Node *>(operand), rel->relid))
        return nullptr;

    List *elements = NIL;
    if (IsA(array, ArrayExpr) && !castNode(ArrayExpr, array)->multidims) {
        elements = castNode(ArrayExpr, array)->elements;
    } else if (IsA(array, Const) && !castNode(Const, array)->constisnull) {
        ArrayType *values = DatumGetArrayTypeP(castNode(Const, array)->constvalue);
        if (!has_room_for(ArrayGetNItems(ARR_NDIM(values), ARR_DIMS(values))))
            return nullptr;
        const TypeCacheEntry *type = lookup_type_cache(ARR_ELEMTYPE(values), 0);
        ArrayIterator iterator = array_create_iterator(values, 0, nullptr);
        for (NullableDatum value{}; array_iterate(iterator, &value.value, &value.isnull);)
            elements = lappend(elements, makeConst(type->type_id, -1, InvalidOid, type->typlen,
                                                   value.value, value.isnull, type->typbyval));
    }
    if (elements == NIL || !has_room_for(list_length(elements)))
        return nullptr;

    List *arms = NIL;
    for (Expr *element : each<Expr>(elements))
        arms = lappend(arms, operation(in->opno, operand, element));
    return reinterpret_cast<Node *>(make_orclause(arms));
}

List *RangeFinder::implied_by(Node *clause) {
    check_stack_depth();
    auto *whole = reinterpret_cast<Expr *>(clause);
    if (is_opclause(clause) && get_rightop(clause) != nullptr)
        return bounds_of(whole, castNode(OpExpr, clause)->opno, castNode(OpExpr, clause)->args,
                         false);
    if (auto *row = reinterpret_cast<RowCompareExpr *>(clause); IsA(clause, RowCompareExpr))
        return bounds_of(whole, linitial_oid(row->opnos),
                         list_of(linitial(row->largs), linitial(row->rargs)), true);
    if (IsA(clause, ScalarArrayOpExpr))
        clause = spelled_out(castNode(ScalarArrayOpExpr, clause));
    if (!is_andclause(clause) && !is_orclause(clause))
        return NIL;

    const int earlier = list_length(found);
    List *terms = NIL;
    for (Node *term : each<Node>(castNode(BoolExpr, clause)->args)) {
        List *parts = implied_by(term);
        if (parts == NIL && is_for_index() && has_room_for(1))
            parts = list_of(term);
        if (is_orclause(clause) && parts == NIL) {
            found = list_truncate(found, earlier);
            return NIL;
        }
        // PostgreSQL expects no AND directly within an AND, and no OR within an OR.
        if (is_orclause(clause) && list_length(parts) > 1)
            parts = list_of(make_andclause(parts));
        else if (is_orclause(clause) && is_orclause(linitial(parts)))
            parts = linitial_node(BoolExpr, parts)->args;
        terms = list_concat(terms, parts);
    }
    if (list_length(found) == earlier)
        return NIL;
    if (is_andclause(clause))
        return terms;
    return list_length(terms) > 1 ? list_of(make_orclause(terms))
                                  : make_ands_implicit(static_cast<Expr *>(linitial(terms)));
}

List *RangeFinder::implied_by(RestrictInfo *restriction) {
    if (use == Use::join && has_arm_that_may_fail(restriction->clause))
        return NIL;
    outer_conditions = use == Use::join ? find_outer_conditions(root, rel, restriction) : NIL;
    List *result = NIL;
    for (Expr *clause : each<Expr>(implied_by(reinterpret_cast<Node *>(restriction->clause))))
        result = lappend(result, restriction_like(root, clause, restriction));
    if (result != NIL && static_cast<Range *>(llast(found))->comparison == restriction->clause)
        static_cast<Range *>(llast(found))->restriction = restriction;
    return result;
}

}  // namespace snowflake
