// Finds where an expression's values come from, through subqueries, WITH queries, set operations,
// joins, COALESCE, casts to bigint, min() and max().  It follows no other function, and no
// arithmetic.
#pragma once

#include "server/layouts.h"
#include "server/trees.h"

namespace snowflake {

struct TableColumn {
    const Query *query;  // whose range table has the table
    RangeTblEntry *table;
    AttrNumber column;
};

// An expression, with what is needed to resolve its columns and parameters.
struct ScopedExpression {
    Node *node;
    const PlannerInfo *root;
    List *queries;  // its own and those around it, from the innermost outwards
};

struct ValueSources {
    List *columns;      // of TableColumn
    List *expressions;  // of ScopedExpression, for the values that are not read from a table
};

ValueSources find_value_sources(const ScopedExpression &expression);
ValueSources find_value_sources(Node *node, const PlannerInfo *root);

// Null unless the node calls a function of ours that works in only one layout.
const FuncExpr *as_layout_call(const Node *node);

// A comparison of an ID with the first or last ID of a time, in either order and also as the first
// columns of two rows.
struct BoundComparison {
    Node *id;
    Oid bound_function;
    StatedLayout layout;  // its epoch is NULL if it cannot be evaluated beside the comparison
};

std::optional<BoundComparison> as_bound_comparison(const Node *node, const PlannerInfo *root);

}  // namespace snowflake
