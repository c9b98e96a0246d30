// Stands in for another extension, such as Citus, that reads the planner's structures and takes
// expressions apart.
#include "postgres.h"
// The rest need postgres.h first.
#include "executor/executor.h"
#include "fmgr.h"
#include "funcapi.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "optimizer/restrictinfo.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

PG_MODULE_MAGIC;

static get_relation_info_hook_type next_hook;

static void hook(PlannerInfo *root, Oid relation, bool has_children, RelOptInfo *rel) {
    if (next_hook != NULL)
        next_hook(root, relation, has_children, rel);
    if (root->parse->jointree != NULL)
        elog(NOTICE, "saw %s", get_rel_name(relation));
}

static set_rel_pathlist_hook_type next_paths_hook;

static void paths_hook(PlannerInfo *root, RelOptInfo *rel, Index relid, RangeTblEntry *entry) {
    if (next_paths_hook != NULL)
        next_paths_hook(root, rel, relid, entry);
    elog(NOTICE, "query %s, filters %s, joins %s, %d subplans", nodeToString(root->parse->jointree),
         nodeToString(extract_actual_clauses(rel->baserestrictinfo, false)),
         nodeToString(extract_actual_clauses(rel->joininfo, false)),
         list_length(root->glob->subplans));
}

static bool add_parts(Node *node, void *context) {
    if (node == NULL)
        return false;
    Node *part = copyObject(node);
    EState *state = CreateExecutorState();
    Datum row[3] = {CStringGetTextDatum(deparse_expression(part, NIL, false, false)),
                    BoolGetDatum(contain_volatile_functions(part))};
    bool nulls[3] = {false};
    const Datum value = ExecEvalExprSwitchContext(ExecPrepareExpr((Expr *)part, state),
                                                  GetPerTupleExprContext(state), &nulls[2]);
    if (!nulls[2]) {
        Oid output = InvalidOid;
        bool is_varlena = false;
        getTypeOutputInfo(exprType(part), &output, &is_varlena);
        row[2] = CStringGetTextDatum(OidOutputFunctionCall(output, value));
    }
    FreeExecutorState(state);
    const ReturnSetInfo *result = context;
    tuplestore_putvalues(result->setResult, result->setDesc, row, nulls);
    return expression_tree_walker(node, add_parts, context);
}

// Simplifies a stored expression, and returns each part's text, volatility and value.
PG_FUNCTION_INFO_V1(parts);
Datum parts(PG_FUNCTION_ARGS) {
    InitMaterializedSRF(fcinfo, 0);
    add_parts(eval_const_expressions(NULL, stringToNode(TextDatumGetCString(PG_GETARG_DATUM(0)))),
              fcinfo->resultinfo);
    PG_RETURN_VOID();
}

void _PG_init(void) {  // NOLINT(bugprone-reserved-identifier)
    next_hook = get_relation_info_hook;
    get_relation_info_hook = hook;
    next_paths_hook = set_rel_pathlist_hook;
    set_rel_pathlist_hook = paths_hook;
}
