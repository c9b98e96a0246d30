#include "registry/deadline.h"

#include <stdexcept>

#include "server/clock.h"

namespace snowflake {

Deadline::Deadline() : end_(monotonic_clock() + request_timeout) {}

Millis Deadline::next_slice(const char *message) const {
    constexpr Millis slice = 20ms;
    constexpr Millis shutdown_patience = 3s;  // for all that is left to do, giving back included
    static Micros shutdown_end = Micros::max();

    CHECK_FOR_INTERRUPTS();
    const Micros now = monotonic_clock();
    if (ShutdownRequestPending != 0)
        shutdown_end = std::min<Micros>(shutdown_end, now + shutdown_patience);
    if (now >= std::min(end_, shutdown_end))
        throw std::runtime_error(message);
    return slice;
}

}  // namespace snowflake
