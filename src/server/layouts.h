// Which layout a call of one of our functions works in.
#pragma once

#include "core/id.h"
#include "server/pg.h"

namespace snowflake {

// A layout as SQL states it.  The epoch is any expression, and has not been checked.
struct StatedLayout {
    int bits;
    Node *epoch;
};

// Whether it is a function of ours that reads an ID, or makes one from a time, in one layout only.
bool has_a_layout(Oid function);

// False if the planner has met no call of such a function in the statement so far.
bool may_use_layouts(const PlannerInfo *root);

// The size of the IDs that a function of ours works with.
int bits_of(Oid function);

// Null if the call does not give the argument with that index.
Node *get_argument(const FuncExpr *call, int index);

// The layout that a call of ours works in.  Its epoch, if it has one, is the argument in that
// place.
StatedLayout layout_of(const FuncExpr *call, int epoch_argument);

// The epoch, unchecked.  Empty unless it is a constant, or snowflake_epoch() of one.
std::optional<Millis> get_constant_epoch(StatedLayout layout);

bool is_generator(Oid function);

}  // namespace snowflake
