#include "planner/time_expression.h"

#include "server/layouts.h"

namespace snowflake {

std::optional<Decoder> as_decoder(Node *node, Index relid) {
    auto *call = reinterpret_cast<FuncExpr *>(node);
    if (!IsA(node, FuncExpr) || call->funcresulttype != TIMESTAMPTZOID || call->args == NIL)
        return std::nullopt;

    auto *id = static_cast<Expr *>(linitial(call->args));
    auto *column =
        reinterpret_cast<Var *>(IsA(id, RelabelType) ? castNode(RelabelType, id)->arg : id);
    if (!IsA(column, Var) || static_cast<Index>(column->varno) != relid ||
        column->varlevelsup != 0 || !has_a_layout(call->funcid))
        return std::nullopt;

    const auto [bits, epoch] = layout_of(call, 1);
    if (bits == 53)
        return Decoder{id, column->varattno, int8_constant(layout53_number)};
    // An epoch that turns out to be layout53_number must stay invalid, so it is raised to -1.
    if (!IsA(epoch, Const))
        return Decoder{id, column->varattno,
                       function_call(F_INT8LARGER, INT8OID, list_of(epoch, int8_constant(-1)))};
    if (!can_decode({Millis{DatumGetInt64(castNode(Const, epoch)->constvalue)}}))
        return std::nullopt;
    return Decoder{id, column->varattno, epoch};
}

Layout Decoder::get_constant_layout() const {
    return numbered_layout(DatumGetInt64(castNode(Const, layout)->constvalue));
}

int64_t Decoder::greatest_id() const {
    return has_constant_epoch() ? get_constant_layout().greatest_id() : max_id;
}

void TimeExpression::wrap(char step, List *its_arguments) {
    steps = psprintf("%c%s", step, steps);
    arguments = list_concat(its_arguments, arguments);
}

std::optional<TimeExpression> as_time_expression(Node *node, Index relid) {
    if (!IsA(node, FuncExpr) && !IsA(node, OpExpr))
        return std::nullopt;
    if (const std::optional<Decoder> decoder = as_decoder(node, relid))
        return TimeExpression{*decoder, "", NIL};

    check_stack_depth();
    const bool is_call = IsA(node, FuncExpr);
    const Oid function =
        is_call ? castNode(FuncExpr, node)->funcid : castNode(OpExpr, node)->opfuncid;
    List *arguments = is_call ? castNode(FuncExpr, node)->args : castNode(OpExpr, node)->args;
    for (int n = 0; n < list_length(arguments); n++) {
        const Step *step = find_step(function, n);
        std::optional<TimeExpression> inner =
            step != nullptr ? as_time_expression(static_cast<Node *>(list_nth(arguments, n)), relid)
                            : std::nullopt;
        if (inner) {
            inner->wrap(step->name, list_delete_nth_cell(list_copy(arguments), n));
            return inner;
        }
    }
    return std::nullopt;
}

List *find_time_equalities(PlannerInfo *root, RelOptInfo *rel) {
    const auto is_time = [](PlannerInfo * /*root*/, RelOptInfo *table, EquivalenceClass * /*ec*/,
                            EquivalenceMember *member, void * /*context*/) {
        return as_time_expression(reinterpret_cast<Node *>(member->em_expr), table->relid)
            .has_value();
    };
    return !rel->has_eclass_joins ? NIL
                                  : generate_implied_equalities_for_column(
                                        root, rel, is_time, nullptr, rel->lateral_referencers);
}

int key_column(const IndexOptInfo *index, const Decoder &decoder) {
    for (int column = 0; column < index->nkeycolumns; column++)
        if (index->indexkeys[column] == decoder.column)
            return column;
    return -1;
}

Expr *compare_id(const Decoder &decoder, int strategy, Node *limit) {
    return operation(
        get_opfamily_member(INTEGER_BTREE_FAM_OID, INT8OID, INT8OID, static_cast<int16>(strategy)),
        copy_of(decoder.id), reinterpret_cast<Expr *>(limit));
}

}  // namespace snowflake
