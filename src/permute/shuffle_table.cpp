#include "permute/shuffle_table.h"

#include <algorithm>
#include <numeric>

#include "core/integer.h"

namespace nibblas {
namespace {

/// A table takes about as long to build as this many periods take to move without it.
constexpr int64_t kLeastPeriods = 32;
constexpr uint8_t kElsewhere = 0x80;

/// Covers one chunk's sources with as few windows as can be, none of which passes `end`.
/// Returns how many it takes, or more than kMaxWindows.
int cover(const int64_t* sources, int64_t end, Window (&windows)[kMaxWindows]) {
  int count = 0;
  for (int64_t covered = INT64_MIN;; ++count) {
    int64_t lowest = end;
    for (int i = 0; i < kShuffleBytes; ++i) {
      if (sources[i] >= covered) lowest = std::min(lowest, sources[i]);
    }
    if (lowest == end) break;
    if (count == kMaxWindows) return count + 1;
    Window& window = windows[count];
    window.offset = std::min(lowest, end - kShuffleBytes);
    covered = window.offset + kShuffleBytes;
    for (int i = 0; i < kShuffleBytes; ++i) {
      const bool is_here = sources[i] >= lowest && sources[i] < covered;
      window.indices[i] = is_here ? sources[i] - window.offset : kElsewhere;
    }
  }
  // Every chunk takes as many windows as the worst, and a repeated one changes nothing.
  std::fill(windows + count, windows + kMaxWindows, windows[0]);
  return count;
}

/// Fills in the windows, given where each byte of the period comes from.
bool cover_period(const int64_t* sources, int most_windows, ShuffleTable& table) {
  const auto [lowest, highest] = std::ranges::minmax(std::span(sources, table.bytes));
  if (highest - lowest + 1 < kShuffleBytes) return false;

  const int64_t chunks = ceil_div(table.bytes, kShuffleBytes);
  Window windows[kMaxCellBytes / kShuffleBytes][kMaxWindows];
  for (int64_t chunk = 0; chunk < chunks; ++chunk) {
    const int count = cover(sources + table.chunk_start(chunk), highest + 1, windows[chunk]);
    if (count > most_windows) return false;
    table.windows_per_chunk = std::max(table.windows_per_chunk, count);
  }
  table.windows.reserve(chunks * table.windows_per_chunk);
  for (const auto& chunk : std::span(windows, chunks)) {
    table.windows.insert(table.windows.end(), chunk, chunk + table.windows_per_chunk);
  }
  return true;
}

}  // namespace

int build_shuffle_table(const StridedCopy& copy, ShuffleTable& table) {
  if (copy.in_nibbles || copy.padded || copy.element >= kShuffleBytes) return -1;
  int rank = 0;
  int64_t cell_bytes = copy.element;
  while (rank + 1 < copy.rank && copy.axes[rank].to == cell_bytes &&
         copy.axes[rank].extent * cell_bytes <= kMaxCellBytes) {
    cell_bytes *= copy.axes[rank++].extent;
  }
  const Axis& repeated = copy.axes[rank];
  table.cells =
      cell_bytes >= kShuffleBytes ? 1 : kShuffleBytes / std::gcd(cell_bytes, kShuffleBytes);
  table.bytes = table.cells * cell_bytes;
  if (table.cells > 1 && (repeated.to != cell_bytes || repeated.extent < table.cells)) return -1;
  if (copy.bytes() < kLeastPeriods * table.bytes) return -1;

  int64_t sources[kMaxCellBytes];
  Odometer position({copy.axes, copy.axes + rank + 1}, 0);
  for (int64_t byte = 0; byte < table.bytes; byte += copy.element, position.advance()) {
    std::iota(sources + byte, sources + byte + copy.element, position.from());
  }
  return cover_period(sources, kMaxWindows, table) ? rank : -1;
}

}  // namespace nibblas
