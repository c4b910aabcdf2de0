#include "streaming_read.h"

#include "core/memory.h"
#include "core/parallel.h"

void streaming_read(const void* from, int64_t bytes) {
  using namespace nibblas;
  constexpr int64_t kPiece = int64_t{4} << 20;
  constexpr int kStreams = 4;  // one stream does not keep enough reads under way
  parallel_for(ceil_div(bytes, kPiece), available_threads(), {}, [&](int64_t index, int) {
    const Range piece = Range{0, bytes}.piece(index, kPiece);
    const volatile char* start = static_cast<const char*>(from) + piece.begin;
    const int64_t length = piece.size / kStreams;
    for (int64_t at = 0; at < length; at += kCacheLine) {
      for (int stream = 0; stream < kStreams; ++stream)
        static_cast<void>(start[stream * length + at]);
    }
  });
}
