// It shares no vector code with the library, whose speed it is the measure of.

#include "streaming_copy.h"

#include <algorithm>
#include <cstring>

#include "core/memory.h"
#include "core/parallel.h"

#if defined(__x86_64__)
#include <immintrin.h>
#else
#include <arm_neon.h>
#endif

namespace {

using namespace nibblas;

#if defined(__x86_64__)

[[gnu::target("avx512f")]] void stream_avx512(const char* from, char* to, int64_t bytes) {
  for (int64_t i = 0; i < bytes; i += 64) {
    _mm512_stream_si512(reinterpret_cast<__m512i*>(to + i), _mm512_loadu_si512(from + i));
  }
}

[[gnu::target("avx")]] void stream_avx(const char* from, char* to, int64_t bytes) {
  for (int64_t i = 0; i < bytes; i += 32) {
    _mm256_stream_si256(reinterpret_cast<__m256i*>(to + i),
                        _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from + i)));
  }
}

void stream_sse2(const char* from, char* to, int64_t bytes) {
  for (int64_t i = 0; i < bytes; i += 16) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + i),
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + i)));
  }
}

void stream_lines(const char* from, char* to, int64_t bytes) {
  const auto widest = __builtin_cpu_supports("avx512f") ? stream_avx512
                      : __builtin_cpu_supports("avx")   ? stream_avx
                                                        : stream_sse2;
  widest(from, to, bytes);
  _mm_sfence();
}

#else

void stream_lines(const char* from, char* to, int64_t bytes) {
  for (int64_t i = 0; i < bytes; i += 32) {
    asm volatile("stnp %q0, %q1, [%2]" ::"w"(load<uint8x16_t>(from + i)),
                 "w"(load<uint8x16_t>(from + i + 16)), "r"(to + i)
                 : "memory");
  }
}

#endif

}  // namespace

void streaming_copy(const void* from, void* to, int64_t bytes) {
  constexpr int64_t kPiece = int64_t{1} << 20;
  const auto* source = static_cast<const char*>(from);
  auto* target = static_cast<char*>(to);
  const int64_t head = std::min<int64_t>(bytes, -reinterpret_cast<uintptr_t>(to) % kCacheLine);
  const Range lines{head, round_down(bytes - head, kCacheLine)};

  std::memcpy(target, source, head);
  parallel_for(ceil_div(lines.size, kPiece), available_threads(), {}, [&](int64_t index, int) {
    const Range piece = lines.piece(index, kPiece);
    stream_lines(source + piece.begin, target + piece.begin, piece.size);
  });
  std::memcpy(target + lines.end(), source + lines.end(), bytes - lines.end());
}
