// snowflake_private.trial(): whether a definition could be created again after columns change type.
//
// It has the parser analyse the definition, and changes the type of each reference to such a column
// as the parser resolves it.  Nothing is planned, run or stored, so a dry run can use it on a busy
// database and in a READ ONLY transaction.
#include "convert/arguments.h"
#include "convert/roles.h"
#include "server/row.h"

namespace snowflake {
namespace {

struct Trial {
    // First, because the parser has one pointer for the state of our hook and of PostgreSQL's.
    SQLFunctionParseInfo function;
    PostParseColumnRefHook parameter_hook;

    ColumnTypes new_types;
    List *retyped;  // of Var
    List *results;  // the trees that the parser made
};

// InvalidOid if the column keeps its type.
Oid new_type(ParseState *parser, const Var *column, int levels_up, const Trial &trial) {
    const RangeTblEntry *entry = GetRTEByRangeTablePosn(parser, column->varno, levels_up);
    if (entry->rtekind == RTE_JOIN && column->varattno > 0) {
        // USING merges two columns without a reference to either.  It takes the wider type.
        auto *merged = static_cast<Node *>(list_nth(entry->joinaliasvars, column->varattno - 1));
        for (const Var *side : each<Var>(pull_var_clause(merged, 0)))
            if (const Oid type = new_type(parser, side, levels_up, trial);
                OidIsValid(type) && side->vartype == column->vartype)
                return type;
    }
    int number = column->varattno;
    for (const RangeTblFunction *function : each<RangeTblFunction>(entry->functions)) {
        if (number <= function->funccolcount)  // it may return the rows of a table
            return trial.new_types.of(get_typ_typrelid(exprType(function->funcexpr)), number);
        number -= function->funccolcount;
    }
    return trial.new_types.of(entry->relid, number);
}

Node *retype(ParseState *parser, ColumnRef *reference, Node *resolved) {
    auto &trial = *static_cast<Trial *>(parser->p_ref_hook_state);
    if (resolved == nullptr)
        return trial.parameter_hook != nullptr ? trial.parameter_hook(parser, reference, nullptr)
                                               : nullptr;
    if (!IsA(resolved, Var))
        return nullptr;

    Var *column = castNode(Var, resolved);
    if (const Oid type = new_type(parser, column, static_cast<int>(column->varlevelsup), trial);
        OidIsValid(type)) {
        column->vartype = type;
        trial.retyped = lappend(trial.retyped, column);
    }
    return nullptr;
}

// Finds a cast of a widened column back to a narrow type.
bool casts_back(Node *node, void *trial) {
    if (node == nullptr)
        return false;
    if (const auto *call = reinterpret_cast<FuncExpr *>(node);
        IsA(node, FuncExpr) && (call->funcid == F_INT4_INT8 || call->funcid == F_INT2_INT8) &&
        list_member(static_cast<Trial *>(trial)->retyped, linitial(call->args)))
        return true;
    return walk_tree(node, casts_back, trial);
}

void know_old_and_new(ParseState *parser, RangeVar *table) {
    Relation relation = relation_openrv(table, AccessShareLock);
    for (const char *name : {"old", "new"})
        addNSItemToQuery(parser,
                         addRangeTableEntryForRelation(parser, relation, AccessShareLock,
                                                       makeAlias(name, NIL), false, false),
                         false, true, false);
    relation_close(relation, NoLock);
}

void analyze_condition(ParseState *parser, RangeVar *table, Node *condition) {
    know_old_and_new(parser, table);
    auto &trial = *static_cast<Trial *>(parser->p_ref_hook_state);
    trial.results = lappend(trial.results, transformExpr(parser, condition, EXPR_KIND_WHERE));
}

void know_parameters(ParseState *parser, Trial &trial, Oid function) {
    HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
    if (!HeapTupleIsValid(tuple))
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
                errmsg("function with OID %u does not exist", function));
    trial.function = *prepare_sql_fn_parse_info(tuple, nullptr, InvalidOid);
    ReleaseSysCache(tuple);
    sql_fn_parser_setup(parser, &trial.function);
    trial.parameter_hook = std::exchange(parser->p_post_columnref_hook, retype);
}

// The statements within a rule, a trigger or a function, or else the definition itself.
List *statements_of(Node *definition, ParseState *parser, Oid object) {
    if (IsA(definition, RuleStmt)) {
        auto *rule = castNode(RuleStmt, definition);
        analyze_condition(parser, rule->relation, rule->whereClause);
        return rule->actions;
    }
    if (IsA(definition, CreateTrigStmt)) {
        auto *trigger = castNode(CreateTrigStmt, definition);
        analyze_condition(parser, trigger->relation, trigger->whenClause);
        return NIL;
    }
    if (IsA(definition, CreateFunctionStmt)) {
        Node *body = castNode(CreateFunctionStmt, definition)->sql_body;
        if (body == nullptr)
            return NIL;
        know_parameters(parser, *static_cast<Trial *>(parser->p_ref_hook_state), object);
        return IsA(body, List) ? linitial_node(List, castNode(List, body)) : list_of(body);
    }
    return list_of(definition);
}

}  // namespace

// Returns the types of the last query's columns, and whether a widened column is narrowed again.
SQL_FUNCTION(snowflake_trial) {
    Trial trial{{}, nullptr, ColumnTypes(PG_GETARG_JSONB_P(1)), NIL, NIL};
    // Reading a constant can run a domain's checks.  The SQL of 1.1.0 names no role.
    const Oid role = PG_NARGS() > 3 ? PG_GETARG_OID(3) : GetUserId();
    check_may_become(role);
    const Caller caller = become(role);
    ParseState *parser = make_parsestate(nullptr);
    parser->p_sourcetext = text_to_cstring(PG_GETARG_TEXT_PP(0));
    parser->p_post_columnref_hook = retype;
    parser->p_ref_hook_state = &trial;

    List *columns = NIL;
    for (RawStmt *definition : each<RawStmt>(pg_parse_query(parser->p_sourcetext)))
        for (Node *statement :
             each<Node>(statements_of(definition->stmt, parser, PG_GETARG_OID(2)))) {
            // It gets the hooks, but is no subquery, in which WITH could not change data.
            ParseState *own = make_parsestate(parser);
            own->parentParseState = nullptr;
            if (IsA(definition->stmt, RuleStmt))
                know_old_and_new(own, castNode(RuleStmt, definition->stmt)->relation);
            Query *query = transformStmt(own, statement);
            trial.results = lappend(trial.results, query);
            columns = query->targetList;
        }
    return_to(caller);

    ArrayBuildState *types = initArrayResult(OIDOID, CurrentMemoryContext, false);
    for (const TargetEntry *column : each<TargetEntry>(columns))
        if (!column->resjunk)
            accumArrayResult(types, exprType(reinterpret_cast<Node *>(column->expr)), false, OIDOID,
                             CurrentMemoryContext);
    Column array{false};
    array.value = makeArrayResult(types, CurrentMemoryContext);
    return HeapTupleGetDatum(form_row(
        result_type(fcinfo), {array, casts_back(reinterpret_cast<Node *>(trial.results), &trial)}));
}

}  // namespace snowflake
