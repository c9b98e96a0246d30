// Why a call cannot be served, as a value: a generating function raises it, and snowflake_status
// shows it, so the two cannot disagree.
#pragma once

#include "core/nodes.h"
#include "server/pg.h"

namespace snowflake {

// The refusals that can end without any change to the server, and so are worth retrying.
constexpr int errcode_no_lease = MAKE_SQLSTATE('5', '5', 'S', '0', '1');
constexpr int errcode_wrong_clock = MAKE_SQLSTATE('5', '5', 'S', '0', '2');
constexpr int errcode_restored_ahead = MAKE_SQLSTATE('5', '5', 'S', '0', '3');

struct Problem {
    int sqlstate = 0;
    const char *message = nullptr;  // null if there is no problem
    const char *detail = nullptr;
    const char *hint = nullptr;

    explicit operator bool() const { return message != nullptr; }
};

// Raises the problem as an error.
[[noreturn]] void refuse(const Problem &problem);

inline void refuse_if(const Problem &problem) {
    if (problem)
        refuse(problem);
}

// Calls the function in a subtransaction, and returns the error that it raises, if any.  An error
// that is about this session, such as a cancel request or a timeout, is raised again.
Problem catch_error(void (*function)(void *), void *argument);

template <typename Function>
Problem catch_error(Function function) {
    return catch_error([](void *argument) { (*static_cast<Function *>(argument))(); }, &function);
}

// For messages and views: "7" or "3,16-31".
const char *nodes_text(const NodeSet &nodes);

}  // namespace snowflake
