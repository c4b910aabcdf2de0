#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace nibblas {

/// While it lives, this thread rounds to nearest, keeps subnormals and traps nothing.
class DefaultFloatMode {
 public:
  DefaultFloatMode() : saved_(read()) { write(kDefault); }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() { write(saved_); }

 private:
  // <cfenv> also saves the x87 state, which takes longer than a small operator does.
#if defined(__x86_64__)
  static constexpr uint32_t kDefault = 0x1F80;
  static uint32_t read() { return _mm_getcsr(); }
  static void write(uint32_t mode) { _mm_setcsr(mode); }
#else
  static constexpr uint32_t kDefault = 0;
  static uint32_t read() {
    uint64_t mode;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return static_cast<uint32_t>(mode);
  }
  static void write(uint32_t mode) {
    asm volatile("msr fpcr, %0" ::"r"(uint64_t{mode}) : "memory");
  }
#endif

  uint32_t saved_;
};

}  // namespace nibblas
