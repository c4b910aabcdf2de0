#pragma once

#include <cstdint>
#include <functional>

#include "nibblas/context.h"

namespace nibblas {

/// How many of the context's threads are worth waking for a job that takes one thread about
/// this long.
int workers_for(double nanoseconds, const Context& context);

/// Calls body(index, worker) for each index below `count`, in the default floating-point mode.
/// Indices are handed out in order to `workers` threads, of which worker 0 is the caller. The
/// first exception stops the loop and is rethrown.
void parallel_for(int64_t count, int workers, const Context& context,
                  const std::function<void(int64_t, int)>& body);

}  // namespace nibblas
