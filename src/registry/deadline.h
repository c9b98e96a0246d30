// The bound on each wait for the network.  The worker waits in short slices, so that it answers
// PostgreSQL's barriers, on which DROP DATABASE waits, and a shutdown, however silent the store is.
#pragma once

#include "core/id.h"

namespace snowflake {

constexpr Millis request_timeout = 2s;

class Deadline {
public:
    Deadline();

    // Serves interrupts, and returns how long to wait before asking again.  Throws
    // std::runtime_error with the message when the time is up.
    Millis next_slice(const char *message) const;

private:
    Micros end_;
};

}  // namespace snowflake
