// L2 and memory, a wave at a time. L2 starts empty. A panel that several cores of a wave read is
// fetched once, and stays until enough other data has come in after it.

#include "ascend/traffic.h"

#include <algorithm>
#include <cmath>

namespace nibblas::ascend {
namespace {

struct Panel {
  int64_t wave = -1;  // the last that read it
  double inserted_then = 0;
  double bytes_in_wave = 0;
};

class Cache {
 public:
  explicit Cache(const Kernel& kernel) : chip_(kernel.chip) {}

  void read(const Feed& feed, int operand, int64_t index, int64_t rows, int64_t whole_rows) {
    std::vector<Panel>& panels = panels_[operand];
    if (index >= std::ssize(panels)) panels.resize(index + 1);
    Panel& panel = panels[index];
    if (panel.wave != wave_index_) {
      const double missed = feed.panel_bytes(whole_rows) * lost_share(panel);
      wave_.missed_bytes += missed;
      fetched_ += missed * feed.overfetch();
      panel = {wave_index_, inserted_, 0};
    }
    const double bytes = feed.panel_bytes(rows);
    panel.bytes_in_wave += bytes;
    hottest_ = std::max(hottest_, panel.bytes_in_wave);
    wave_.read_bytes += bytes;
    core_bytes_ += bytes;
  }

  void end_tile(double written_bytes) {
    written_ += written_bytes;
    wave_.most_bytes = std::max(wave_.most_bytes, core_bytes_);
    core_bytes_ = 0;
  }

  Wave end_wave() {
    const Constants& constants = chip_.constants;
    inserted_ += wave_.missed_bytes + written_;
    // Output reaches memory only once L2 is full.
    const double written_back = inserted_ > static_cast<double>(chip_.l2_bytes) ? written_ : 0;
    const double memory_rate =
        chip_.memory_gb_per_s * 1000 / chip_.megahertz * constants.memory_efficiency;
    Wave wave = wave_;
    wave.memory_cycles = (fetched_ + written_back) / memory_rate;
    wave.l2_cycles = wave.read_bytes / (chip_.core.l2_rate * chip_.cube_cores);
    // Cores start together and queue for the same lines. That spreads them out for later waves.
    wave.lockstep_cycles = wave_index_ == 0 ? hottest_ / constants.lockstep_rate : 0;
    wave_ = {};
    fetched_ = written_ = hottest_ = 0;
    ++wave_index_;
    return wave;
  }

 private:
  /// Sets fill unevenly, so losses begin when half the capacity has come in since the last read.
  double lost_share(const Panel& panel) const {
    if (panel.wave < 0) return 1;
    const double turnover = (inserted_ - panel.inserted_then) / static_cast<double>(chip_.l2_bytes);
    return std::clamp(2 * turnover - 1, 0.0, 1.0);
  }

  const Chip& chip_;
  std::vector<Panel> panels_[2];
  double inserted_ = 0;
  int64_t wave_index_ = 0;
  Wave wave_;
  double core_bytes_ = 0;
  double fetched_ = 0;
  double written_ = 0;
  double hottest_ = 0;
};

}  // namespace

std::vector<Wave> trace_traffic(const Kernel& kernel, const Schedule& schedule, const Feed& a,
                                const Feed& b) {
  size_t count = 0;
  for (const std::vector<Tile>& tiles : schedule) count = std::max(count, tiles.size());
  Cache cache(kernel);
  std::vector<Wave> waves;
  for (size_t wave = 0; wave < count; ++wave) {
    for (const std::vector<Tile>& tiles : schedule) {
      if (wave >= tiles.size()) continue;
      const Tile& tile = tiles[wave];
      if (tile.copies_a) cache.read(a, 0, tile.a_panel, tile.rows, tile.a_panel_rows);
      if (tile.copies_b) cache.read(b, 1, tile.b_panel, tile.columns, tile.b_panel_rows);
      cache.end_tile(static_cast<double>(tile.rows * tile.columns * out_bytes(kernel.problem)));
    }
    waves.push_back(cache.end_wave());
  }
  return waves;
}

double contended_cycles(const Constants& constants, const Wave& wave, double bytes, double cycles) {
  const double own = cycles + bytes * wave.missed_bytes / wave.read_bytes / constants.miss_rate;
  const double share = bytes / wave.most_bytes;
  // The limits overlap, but not perfectly: the result lies between their largest and their sum.
  const double power = constants.overlap_power;
  double sum = 1;
  for (const double limit : {wave.l2_cycles, wave.memory_cycles, wave.lockstep_cycles}) {
    sum += std::pow(share * limit / own, power);
  }
  return own * std::pow(sum, 1 / power);
}

}  // namespace nibblas::ascend
