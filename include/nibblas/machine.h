#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace nibblas {

/// An instruction set that nibblas has kernels for.
enum class Isa : uint8_t { portable, avx2, avx_vnni, avx512_vnni, neon_dot, avx512_bf16 };

std::string_view name(Isa isa);
Isa parse_isa(std::string_view text);

/// The instruction sets that this CPU runs, fastest first. The last is Isa::portable.
const std::vector<Isa>& supported_isas();

/// The cores that this thread's affinity, the cgroup's quota and OpenMP's thread count allow.
int available_threads();

std::string cpu_name();

/// The size of one core's level 2 cache.
int64_t l2_cache_bytes();

std::string_view version();

}  // namespace nibblas
