// A statement is identified by the memory context that it is planned in.  The planner evaluates a
// call in an executor state that is a child of that context.  A nested statement, as in a function
// that is being folded, has a context of its own.
#include "server/folded_bounds.h"

#include "server/trees.h"

namespace snowflake {
namespace {

// Allocated in its context, and unlinked when that is reset.
struct StatementBounds {
    MemoryContext context;
    List *bounds;  // of FoldedBound
    StatementBounds *next;
    MemoryContextCallback reset_callback;
};

StatementBounds *statements;

StatementBounds *find_statement(MemoryContext context) {
    StatementBounds *statement = statements;
    while (statement != nullptr && statement->context != context)
        statement = statement->next;
    return statement;
}

void unlink_statement(void *statement) {
    StatementBounds **link = &statements;
    while (*link != statement)
        link = &(*link)->next;
    *link = (*link)->next;
}

// A call that has only constant arguments is never left in a plan.
bool is_being_folded(const FmgrInfo *function) {
    if (function == nullptr || !is_funcclause(function->fn_expr))
        return false;
    const each<Node> arguments(castNode(FuncExpr, function->fn_expr)->args);
    return std::all_of(arguments.begin(), arguments.end(),
                       [](const Node *argument) { return IsA(argument, Const); });
}

}  // namespace

int64_t record_bound(FunctionCallInfo fcinfo, Layout layout, int64_t id) {
    // The bounds of times outside the epoch are common constants, and depend on no row's age.
    if (!is_being_folded(fcinfo->flinfo) || id <= 1 || id >= max_id - 1)
        return id;

    MemoryContext context = MemoryContextGetParent(fcinfo->flinfo->fn_mcxt);
    MemoryContext previous = MemoryContextSwitchTo(context);
    StatementBounds *statement = find_statement(context);
    if (statement == nullptr) {
        statement = statements = allocated(StatementBounds{context, NIL, statements, {}});
        statement->reset_callback = {unlink_statement, statement, nullptr};
        MemoryContextRegisterResetCallback(context, &statement->reset_callback);
    }
    statement->bounds =
        lappend(statement->bounds, allocated(FoldedBound{id, fcinfo->flinfo->fn_oid, layout}));
    MemoryContextSwitchTo(previous);
    return id;
}

bool has_folded_bounds(const PlannerInfo *root) {
    const StatementBounds *statement = find_statement(root->planner_cxt);
    return statement != nullptr && statement->bounds != NIL;
}

const FoldedBound *find_folded_bound(const PlannerInfo *root, int64_t id) {
    const StatementBounds *statement = find_statement(root->planner_cxt);
    for (const FoldedBound *bound :
         each<FoldedBound>(statement != nullptr ? statement->bounds : NIL))
        if (id >= bound->id - 1 && id <= bound->id + 1)
            return bound;
    return nullptr;
}

void clear_folded_bounds(const PlannerInfo *root) {
    if (StatementBounds *statement = find_statement(root->planner_cxt))
        list_free_deep(std::exchange(statement->bounds, NIL));
}

}  // namespace snowflake
