// The generator: joins the clock, the allocator and the mark.
#pragma once

#include "core/id.h"
#include "server/mark.h"

namespace snowflake {

// Consecutive IDs, both ends included.
struct IdRun {
    int64_t first;
    int64_t last;

    constexpr int64_t size() const { return last - first + 1; }
};

int64_t next_id(Layout layout);

// Takes from 1 to count IDs for a bulk call that began at the given time.
IdRun next_run(Layout layout, int64_t count, Millis began);

// What next_id() would meet in the default layout, found without changing anything.
Forecast forecast_next_id();

// Raises the error that next_id() would raise in this layout, given a forecast without a problem.
void check_layout(Layout layout, const Forecast &forecast);

}  // namespace snowflake
