#include "planner/value_sources.h"

#include "server/folded_bounds.h"

namespace snowflake {
namespace {

// A query and those around it, from the innermost outwards.
List *get_enclosing_queries(const PlannerInfo *root) {
    return root != nullptr ? lcons(root->parse, get_enclosing_queries(root->parent_root)) : NIL;
}

// The subquery whose result the node stands for, or null.  An uncorrelated one is a parameter.
const PlannerInfo *find_subquery_root(const Node *node, const PlannerInfo *root) {
    const SubPlan *found = IsA(node, SubPlan) ? reinterpret_cast<const SubPlan *>(node) : nullptr;
    if (const auto *parameter = reinterpret_cast<const Param *>(node);
        IsA(node, Param) && parameter->paramkind == PARAM_EXEC)
        for (const PlannerInfo *outer = root; outer != nullptr; outer = outer->parent_root)
            for (const SubPlan *plan : each<SubPlan>(outer->init_plans))
                if (list_member_int(plan->setParam, parameter->paramid))
                    found = plan;
    if (found == nullptr || found->subLinkType != EXPR_SUBLINK)
        return nullptr;
    return list_nth_node(PlannerInfo, root->glob->subroots, found->plan_id - 1);
}

bool is_cast_to_bigint(const Node *node) {
    const Oid function = IsA(node, FuncExpr) ? reinterpret_cast<const FuncExpr *>(node)->funcid : 0;
    return function == F_INT8_INT4 || function == F_INT8_INT2;
}

bool is_min_or_max(const Node *node) {
    const Oid function = IsA(node, Aggref) ? reinterpret_cast<const Aggref *>(node)->aggfnoid : 0;
    return function == F_MIN_INT8 || function == F_MAX_INT8 || function == F_MIN_TIMESTAMPTZ ||
           function == F_MAX_TIMESTAMPTZ;
}

// Follows an expression to the columns whose values it has.
struct Trace {
    ValueSources &sources;
    const PlannerInfo *root;
    List *visited_entries = NIL;  // of TargetEntry, since a WITH query can be reached in many ways

    void trace_expression(void *expression, List *queries);
    void trace_output(Query *query, AttrNumber column, List *outer_queries);
    void trace_branches(Node *branch, AttrNumber column, List *queries);
    void trace_column(const Var *column, List *queries);
    void trace_parameter(const Param *parameter);
};

void Trace::trace_expression(void *expression, List *queries) {
    check_stack_depth();
    CHECK_FOR_INTERRUPTS();
    auto *node = static_cast<Node *>(expression);
    if (node == nullptr)
        return;
    if (IsA(node, Var) && castNode(Var, node)->varattno > 0)
        trace_column(castNode(Var, node),
                     list_copy_tail(queries, static_cast<int>(castNode(Var, node)->varlevelsup)));
    else if (IsA(node, RelabelType))
        trace_expression(castNode(RelabelType, node)->arg, queries);
    else if (is_cast_to_bigint(node))
        trace_expression(linitial(castNode(FuncExpr, node)->args), queries);
    else if (IsA(node, PlaceHolderVar))
        trace_expression(castNode(PlaceHolderVar, node)->phexpr, queries);
    else if (IsA(node, CoalesceExpr))
        for (Node *choice : each<Node>(castNode(CoalesceExpr, node)->args))
            trace_expression(choice, queries);
    else if (const PlannerInfo *inner = find_subquery_root(node, root))
        Trace{sources, inner}.trace_output(inner->parse, 1,
                                           get_enclosing_queries(inner->parent_root));
    else if (IsA(node, Param) && castNode(Param, node)->paramkind == PARAM_EXEC)
        trace_parameter(castNode(Param, node));
    else if (is_min_or_max(node))
        trace_expression(linitial_node(TargetEntry, castNode(Aggref, node)->args)->expr, queries);
    else
        sources.expressions =
            lappend(sources.expressions, allocated(ScopedExpression{node, root, queries}));
}

void Trace::trace_output(Query *query, AttrNumber column, List *outer_queries) {
    if (query == nullptr)  // it was merged into the one around it
        return;
    TargetEntry *output = get_tle_by_resno(
        query->commandType == CMD_SELECT ? query->targetList : query->returningList, column);
    if (output == nullptr || list_member_ptr(visited_entries, output))
        return;
    visited_entries = lappend(visited_entries, output);
    List *queries = lcons(query, list_copy(outer_queries));
    if (query->setOperations != nullptr)
        trace_branches(query->setOperations, column, queries);
    else
        trace_expression(output->expr, queries);
}

void Trace::trace_branches(Node *branch, AttrNumber column, List *queries) {
    check_stack_depth();
    if (IsA(branch, RangeTblRef)) {
        List *tables = linitial_node(Query, queries)->rtable;
        return trace_output(rt_fetch(castNode(RangeTblRef, branch)->rtindex, tables)->subquery,
                            column, queries);
    }
    const SetOperationStmt *operation = castNode(SetOperationStmt, branch);
    trace_branches(operation->larg, column, queries);
    if (operation->op != SETOP_EXCEPT)
        trace_branches(operation->rarg, column, queries);
}

void Trace::trace_column(const Var *column, List *queries) {
    const Query *query = linitial_node(Query, queries);
    RangeTblEntry *table = rt_fetch(column->varno, query->rtable);
    if (table->rtekind == RTE_RELATION) {
        sources.columns =
            lappend(sources.columns, allocated(TableColumn{query, table, column->varattno}));
        return;
    }
    if (table->rtekind == RTE_FUNCTION && table->functions != NIL && column->varattno == 1)
        return trace_expression(linitial_node(RangeTblFunction, table->functions)->funcexpr,
                                queries);
    if (table->rtekind == RTE_SUBQUERY)
        return trace_output(table->subquery, column->varattno, queries);
    if (List *aliases = aliased_expressions(table))
        return trace_expression(list_nth(aliases, column->varattno - 1), queries);
    if (table->rtekind != RTE_CTE)
        return;
    queries = list_copy_tail(queries, static_cast<int>(table->ctelevelsup));
    for (CommonTableExpr *with : each<CommonTableExpr>(linitial_node(Query, queries)->cteList))
        if (strcmp(with->ctename, table->ctename) == 0)
            trace_output(castNode(Query, with->ctequery), column->varattno, queries);
}

// By now, a parameter stands for each column of an outer query.
void Trace::trace_parameter(const Param *parameter) {
    for (const PlannerInfo *outer = root; outer != nullptr; outer = outer->parent_root)
        for (const PlannerParamItem *item : each<PlannerParamItem>(outer->plan_params))
            if (item->paramId == parameter->paramid)
                Trace{sources, outer}.trace_expression(item->item, get_enclosing_queries(outer));
}

// The operands that a bound may be chosen from, or differ from by a constant.
List *get_bound_operands(Node *node) {
    if (IsA(node, MinMaxExpr))
        return castNode(MinMaxExpr, node)->args;
    if (is_opclause(node) && get_rightop(node) != nullptr && IsA(get_rightop(node), Const)) {
        const Oid function = castNode(OpExpr, node)->opfuncid;
        const bool is_offset = function == F_INT8PL || function == F_INT8MI ||
                               function == F_INT84PL || function == F_INT84MI;
        return is_offset ? list_of(get_leftop(node)) : NIL;
    }
    if (!IsA(node, CaseExpr))
        return NIL;
    List *results = list_of(castNode(CaseExpr, node)->defresult);
    for (const CaseWhen *branch : each<CaseWhen>(castNode(CaseExpr, node)->args))
        results = lappend(results, branch->result);
    return results;
}

std::optional<BoundComparison> match_bound(Node *id, Node *bound, const PlannerInfo *root) {
    if (exprType(bound) != INT8OID)
        return std::nullopt;
    List *sources = find_value_sources(bound, root).expressions;
    for (int i = 0; i < list_length(sources); i++) {
        const auto *source = static_cast<ScopedExpression *>(list_nth(sources, i));
        if (const FuncExpr *call = as_layout_call(source->node)) {
            // An epoch that a subquery computes cannot be evaluated here.
            StatedLayout layout = layout_of(call, 1);
            if (source->node != bound && !get_constant_epoch(layout))
                layout.epoch = reinterpret_cast<Node *>(makeNullConst(INT8OID, -1, InvalidOid));
            return BoundComparison{id, call->funcid, layout};
        }
        const auto *constant = reinterpret_cast<Const *>(source->node);
        if (IsA(constant, Const) && !constant->constisnull && constant->consttype == INT8OID)
            if (const FoldedBound *folded =
                    find_folded_bound(root, DatumGetInt64(constant->constvalue)))
                return BoundComparison{
                    id,
                    folded->function,
                    {folded->layout.bits, int8_constant(folded->layout.epoch.count())}};
        for (Node *operand : each<Node>(get_bound_operands(source->node)))
            sources = list_concat(
                sources, find_value_sources({operand, source->root, source->queries}).expressions);
    }
    return std::nullopt;
}

}  // namespace

ValueSources find_value_sources(const ScopedExpression &expression) {
    ValueSources sources{};
    Trace{sources, expression.root}.trace_expression(expression.node, expression.queries);
    return sources;
}

ValueSources find_value_sources(Node *node, const PlannerInfo *root) {
    return find_value_sources(
        {node, root, lcons(root->parse, get_enclosing_queries(root->parent_root))});
}

const FuncExpr *as_layout_call(const Node *node) {
    const auto *call = reinterpret_cast<const FuncExpr *>(node);
    return IsA(node, FuncExpr) && has_a_layout(call->funcid) ? call : nullptr;
}

std::optional<BoundComparison> as_bound_comparison(const Node *node, const PlannerInfo *root) {
    Oid comparison_operator = InvalidOid;
    Node *left = nullptr;
    Node *right = nullptr;
    if (const auto *rows = reinterpret_cast<const RowCompareExpr *>(node);
        IsA(node, RowCompareExpr)) {
        comparison_operator = linitial_oid(rows->opnos);
        left = static_cast<Node *>(linitial(rows->largs));
        right = static_cast<Node *>(linitial(rows->rargs));
    } else if (is_opclause(node)) {
        comparison_operator = reinterpret_cast<const OpExpr *>(node)->opno;
        left = get_leftop(node);
        right = get_rightop(node);
    }
    if (right == nullptr || !op_in_opfamily(comparison_operator, INTEGER_BTREE_FAM_OID))
        return std::nullopt;
    const std::optional<BoundComparison> comparison = match_bound(left, right, root);
    return comparison ? comparison : match_bound(right, left, root);
}

}  // namespace snowflake
