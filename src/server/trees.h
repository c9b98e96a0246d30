// PostgreSQL's lists and expression trees, from C++.
#pragma once

#include "server/pg.h"

namespace snowflake {

// Lets a range-based for loop run over a List of pointers.
template <typename Element>
struct each {
    explicit each(const List *list) : list_(list) {}
    Element **begin() const { return reinterpret_cast<Element **>(list_head(list_)); }
    Element **end() const { return begin() + list_length(list_); }

private:
    const List *list_;
};

// PostgreSQL's list_make1() and copyObject() are not C++.
template <typename... Elements>
List *list_of(Elements *...elements) {
    List *list = NIL;
    ((list = lappend(list, elements)), ...);
    return list;
}

template <typename Tree>
Tree *copy_of(Tree *tree) {
    return static_cast<Tree *>(copyObjectImpl(tree));
}

// A shallow copy, in the current memory context.
template <typename Struct>
Struct *allocated(const Struct &value) {
    return new (palloc(sizeof(Struct))) Struct(value);
}

inline Node *int8_constant(int64_t value) {
    return reinterpret_cast<Node *>(makeConst(INT8OID, -1, InvalidOid, sizeof(int64_t),
                                              Int64GetDatum(value), false, FLOAT8PASSBYVAL));
}

inline Node *function_call(Oid function, Oid result, List *arguments) {
    return reinterpret_cast<Node *>(
        makeFuncExpr(function, result, arguments, InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL));
}

inline Expr *operation(Oid op, Expr *left, Expr *right) {
    Expr *clause = make_opclause(op, BOOLOID, false, left, right, InvalidOid, InvalidOid);
    set_opfuncid(castNode(OpExpr, clause));
    return clause;
}

// "CASE WHEN condition THEN result ELSE otherwise END", where a null "otherwise" means NULL.
inline Node *make_case(Expr *condition, Node *result, Node *otherwise = nullptr) {
    CaseWhen *branch = makeNode(CaseWhen);
    branch->expr = condition;
    branch->result = reinterpret_cast<Expr *>(result);
    branch->location = -1;
    CaseExpr *expression = makeNode(CaseExpr);
    expression->casetype = exprType(result);
    expression->args = list_of(branch);
    expression->defresult = otherwise != nullptr
                                ? reinterpret_cast<Expr *>(otherwise)
                                : &makeNullConst(expression->casetype, -1, InvalidOid)->xpr;
    expression->location = -1;
    return reinterpret_cast<Node *>(expression);
}

inline Expr *null_test(Expr *value, NullTestType kind) {
    NullTest *test = makeNode(NullTest);
    test->arg = value;
    test->nulltesttype = kind;
    test->location = -1;
    return &test->xpr;
}

}  // namespace snowflake
