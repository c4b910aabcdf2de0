#pragma once

#include <cstdint>

/// Reads each cache line once, on all cores: the ceiling for a product that only streams weights.
void streaming_read(const void* from, int64_t bytes);
