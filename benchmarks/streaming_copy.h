#pragma once

#include <cstdint>

/// Copies on all cores with non-temporal stores: the ceiling for operators that memory bounds.
void streaming_copy(const void* from, void* to, int64_t bytes);
