#include "permute/shuffle_table.h"

#include <algorithm>
#include <numeric>

#include "core/integer.h"

namespace nibblas {
namespace {

/// A table takes about as long to build as this many periods take to move without it.
constexpr int64_t kPeriodsToRepay = 32;
constexpr uint8_t kElsewhere = 0x80;
constexpr int64_t kPadding = INT64_MIN;

/// Where each byte or nibble of a period comes from.
struct Sources {
  int64_t offsets[2 * kMaxCellBytes];
  int shift;  ///< From offsets to bytes.
};

/// Covers one chunk's sources with as few windows as can be, none of which passes `end`.
/// Returns how many it takes, or more than kMaxWindows.
int cover(const int64_t* sources, int shift, int64_t end, Window (&windows)[kMaxWindows]) {
  int count = 0;
  for (int64_t covered = kPadding / 2 + 1;; ++count) {
    int64_t lowest = end;
    for (int i = 0; i < kShuffleBytes << shift; ++i) {
      if (sources[i] >> shift >= covered) lowest = std::min(lowest, sources[i] >> shift);
    }
    if (lowest == end) break;
    if (count == kMaxWindows) return count + 1;
    Window& window = windows[count] = {{}, {}, std::min(lowest, end - kShuffleBytes)};
    covered = window.offset + kShuffleBytes;
    for (int i = 0; i < kShuffleBytes << shift; ++i) {
      const int64_t byte = sources[i] >> shift;
      const bool is_here = byte >= lowest && byte < covered;
      window.indices[i & shift][i >> shift] = is_here ? byte - window.offset : kElsewhere;
      if (is_here && (sources[i] & shift) != 0) window.from_high[i >> 1] |= 0xF << (i & 1) * 4;
    }
  }
  // Every chunk takes as many windows as the worst, and a repeated one changes nothing.
  std::fill(windows + count, windows + kMaxWindows, windows[0]);
  return count;
}

bool cover_period(const Sources& sources, const ShuffleTable& table, Windows& result) {
  int64_t lowest = INT64_MAX;
  int64_t highest = INT64_MIN;
  for (const int64_t offset : std::span(sources.offsets, table.bytes << sources.shift)) {
    if (offset == kPadding) continue;
    lowest = std::min(lowest, offset >> sources.shift);
    highest = std::max(highest, offset >> sources.shift);
  }
  if (highest - lowest + 1 < kShuffleBytes) return false;

  const int64_t chunks = ceil_div(table.bytes, kShuffleBytes);
  Window windows[kMaxCellBytes / kShuffleBytes][kMaxWindows];
  for (int64_t chunk = 0; chunk < chunks; ++chunk) {
    const int64_t* first = sources.offsets + (table.chunk_start(chunk) << sources.shift);
    const int count = cover(first, sources.shift, highest + 1, windows[chunk]);
    if (count > kMaxWindows) return false;
    result.per_chunk = std::max(result.per_chunk, count);
  }
  result.all.reserve(chunks * result.per_chunk);
  for (const auto& chunk : std::span(windows, chunks)) {
    result.all.insert(result.all.end(), chunk, chunk + result.per_chunk);
  }
  return true;
}

/// For a period whose cells are the first `rank` axes, and whose first element is at `origin`.
void find_sources(const StridedCopy& copy, int rank, int64_t cell, const ShuffleTable& table,
                  int origin, Sources& sources) {
  sources.shift = copy.in_nibbles ? 1 : 0;
  if (copy.padded) std::fill_n(sources.offsets, table.cells * cell, kPadding);
  Axis axes[kMaxRank];
  std::copy_n(copy.axes, rank, axes);
  axes[rank] = {table.cells, copy.axes[rank].from, cell};
  Odometer position({axes, axes + rank + 1}, 0);
  do {
    int64_t* first = sources.offsets + position.to();
    std::iota(first, first + copy.element, origin + position.from());
    position.advance();
  } while (position.to() > 0);
}

}  // namespace

int build_shuffle_table(const StridedCopy& copy, int64_t least_periods, ShuffleTable& table) {
  if (copy.in_nibbles ? !copy.writes_whole_bytes() : copy.padded || copy.element >= kShuffleBytes) {
    return -1;
  }
  int rank = 0;
  int64_t cell = copy.element;  // its size in the output, padding included
  while (rank + 1 < copy.rank && copy.axes[rank].to == cell &&
         copy.axes[rank].extent * cell <= copy.in_units(kMaxCellBytes)) {
    cell = round_up(cell * copy.axes[rank++].extent, copy.in_units(1));
  }
  const Axis& repeated = copy.axes[rank];
  const int64_t chunk = copy.in_units(kShuffleBytes);
  table.cells = cell >= chunk ? 1 : chunk / std::gcd(cell, chunk);
  table.bytes = copy.in_bytes(table.cells * cell);
  if (table.cells > 1 && repeated.to != cell) return -1;
  if (repeated.extent < least_periods * table.cells) return -1;
  if (copy.bytes() < kPeriodsToRepay * table.bytes) return -1;
  if (copy.in_nibbles && table.cells * repeated.from % 2 != 0) return -1;

  Sources sources;
  for (int origin = 0; origin < copy.in_units(1); ++origin) {
    find_sources(copy, rank, cell, table, origin, sources);
    if (!cover_period(sources, table, table.windows[origin])) return -1;
  }
  return rank;
}

}  // namespace nibblas
