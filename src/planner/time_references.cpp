#include "planner/time_references.h"

#include "planner/planner.h"

namespace snowflake {
namespace {

struct Search {
    const PlannerInfo *root;
    List *references;
};

Node *get_layout_number(StatedLayout layout) {
    if (layout.bits == 53)
        return int8_constant(layout53_number);
    const std::optional<Millis> epoch = get_constant_epoch(layout);
    return epoch ? int8_constant(epoch->count()) : layout.epoch;
}

// The time is the first field of snowflake_parts(), which in FROM is the call itself.
const FuncExpr *as_time_decoder(const Node *node, bool is_in_from) {
    const auto *field = reinterpret_cast<const FieldSelect *>(node);
    if (IsA(node, FieldSelect) && field->fieldnum == 1)
        return as_time_decoder(reinterpret_cast<Node *>(field->arg), true);
    const Oid type = exprType(node);
    return type == TIMESTAMPTZOID || (is_in_from && type == RECORDOID) ? as_layout_call(node)
                                                                       : nullptr;
}

std::optional<TimeReference> make_reference(Node *node, Node *value, StatedLayout layout,
                                            const ValueSources &id_sources) {
    if (id_sources.columns == NIL)
        return std::nullopt;
    return TimeReference{node, value, get_layout_number(layout),
                         *static_cast<TableColumn *>(linitial(id_sources.columns)),
                         list_length(id_sources.columns) == 1 && id_sources.expressions == NIL};
}

// Every source must decode an ID in the same layout, or a genuine early time would be rejected.
std::optional<TimeReference> as_decoded_time(Node *node, const PlannerInfo *root) {
    const ValueSources sources = find_value_sources(node, root);
    std::optional<TimeReference> first;
    for (const ScopedExpression *source : each<ScopedExpression>(sources.expressions)) {
        const FuncExpr *call = as_time_decoder(source->node, true);
        if (call == nullptr)
            return std::nullopt;
        const std::optional<TimeReference> reference = make_reference(
            node, node, layout_of(call, 1),
            find_value_sources({get_argument(call, 0), source->root, source->queries}));
        if (!reference || !IsA(reference->layout, Const) ||
            (first && !equal(first->layout, reference->layout)))
            return std::nullopt;
        first = first ? first : reference;
    }
    return sources.columns == NIL ? first : std::nullopt;
}

// Whether the node's value is computed below the condition, where its arguments are not accessible.
bool is_input(const Node *node) {
    return IsA(node, Var) || IsA(node, Param) || IsA(node, PlaceHolderVar) || IsA(node, Aggref);
}

std::optional<TimeReference> as_time_reference(Node *node, const PlannerInfo *root) {
    if (is_input(node) || IsA(node, SubPlan))
        return exprType(node) == TIMESTAMPTZOID ? as_decoded_time(node, root) : std::nullopt;
    if (IsA(node, FuncExpr) || IsA(node, FieldSelect)) {
        const FuncExpr *call = as_time_decoder(node, false);
        if (call == nullptr)
            return std::nullopt;
        Node *id = get_argument(call, 0);
        return make_reference(node, id, layout_of(call, 1), find_value_sources(id, root));
    }
    const std::optional<BoundComparison> comparison = as_bound_comparison(node, root);
    if (!comparison)
        return std::nullopt;
    Node *id = coerce_to_target_type(nullptr, comparison->id, exprType(comparison->id), INT8OID, -1,
                                     COERCION_IMPLICIT, COERCE_IMPLICIT_CAST, -1);
    if (id == nullptr)
        return std::nullopt;
    return make_reference(node, id, comparison->layout, find_value_sources(comparison->id, root));
}

bool collect_references(Node *node, void *context) {
    auto &search = *static_cast<Search *>(context);
    if (node == nullptr || is_retention_guard(node))
        return false;
    // Whether an ID has a time at all does not depend on its row's age.
    if (IsA(node, NullTest) &&
        exprType(reinterpret_cast<Node *>(castNode(NullTest, node)->arg)) == TIMESTAMPTZOID &&
        as_time_reference(reinterpret_cast<Node *>(castNode(NullTest, node)->arg), search.root))
        return false;
    if (const std::optional<TimeReference> reference = as_time_reference(node, search.root)) {
        search.references = lappend(search.references, allocated(*reference));
        return false;
    }
    return !is_input(node) && walk_tree(node, collect_references, context);
}

}  // namespace

List *find_time_references(Node *condition, const PlannerInfo *root) {
    Search search{root, NIL};
    collect_references(condition, &search);
    return search.references;
}

}  // namespace snowflake
