#pragma once

#include <cstdint>

namespace nibblas {

/// What the AVX kernels share. `Local` is a type of the including file, which keeps its copy apart.
/// Inline assembly pins the accumulators, which GCC 12 copies around the intrinsics.
template <class Local>
struct X86Vectors {
  static constexpr uint8_t kBias = 128;
  static constexpr int kHeldRows = 0;

  static void hide(auto& v) { asm volatile("" : "+v"(v)); }

  template <class V>
  static void multiply_add(V& sum, V a, V b) {
    // NOLINTNEXTLINE(bugprone-branch-clone): it does not read assembly
    if constexpr (sizeof(a[0]) == sizeof(float)) {
      asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    } else {
      asm volatile("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    }
  }
};

}  // namespace nibblas
