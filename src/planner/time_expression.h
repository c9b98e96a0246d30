// Recognises an ID's time, alone or inside functions that keep the order of times.
#pragma once

#include "core/id.h"
#include "server/catalog.h"

namespace snowflake {

struct Limit;

// A function that keeps the order of times, or nearly so.  bounds.cpp has the table of them.
struct Step {
    Oid function;
    int time_argument;
    char name;  // in a plan
    void (*undo)(Limit &);

    // Whether it takes a zone, a unit or a stride, which may be invalid.
    bool can_fail() const {
        return std::string_view("LItTZb").find(name) != std::string_view::npos;
    }

    static constexpr char to_instant = 'i';
    // These come only first, and say how to read the value that the expression is compared with.
    static constexpr char since = '+';        // as an interval after an instant
    static constexpr char until = '-';        // as an interval before one
    static constexpr char local_value = '=';  // as a local value that is compared with an instant
};

const Step *find_step(Oid function, int time_argument);

// A call of snowflake_timestamp() or snowflake53_timestamp() on a column.
struct Decoder {
    Expr *id;  // the column, perhaps relabelled from a domain
    AttrNumber column;
    Node *layout;  // its number

    bool has_constant_epoch() const { return IsA(layout, Const); }
    Layout get_constant_layout() const;
    int64_t greatest_id() const;
};

// Empty unless the column is the relation's.  A constant epoch is a valid one.
std::optional<Decoder> as_decoder(Node *node, Index relid);

struct TimeExpression {
    Decoder decoder;
    const char *steps;  // their names, from the outermost inwards
    List *arguments;    // theirs, in that order; the caller checks what they refer to

    void wrap(char step, List *its_arguments);
    // Whether it is the ID's time itself, in an epoch that is known to be valid.
    bool is_plain() const {
        return decoder.has_constant_epoch() && steps[*steps == Step::local_value ? 1 : 0] == '\0';
    }
};

std::optional<TimeExpression> as_time_expression(Node *node, Index relid);

inline Oid btree_family_of(Oid type) {
    return lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf;
}

// The join clauses "time expression = value" that the relation's equivalence classes imply.
List *find_time_equalities(PlannerInfo *root, RelOptInfo *rel);

// The ID's place among the index's key columns, or -1.
int key_column(const IndexOptInfo *index, const Decoder &decoder);

// "id <strategy> limit"
Expr *compare_id(const Decoder &decoder, int strategy, Node *limit);

}  // namespace snowflake
