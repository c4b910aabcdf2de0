// One cube core:
//
//   global memory --mte2--> L1 --mte1--> L0A, L0B --mac--> L0C --fixpipe--> global memory
//
// Each pipe runs its instructions in order. One starts when its pipe is free, its input has
// arrived, and the buffer that it writes has been read. All stalls follow from that.

#include "ascend/pipeline.h"

#include <algorithm>

namespace nibblas::ascend {
namespace {

/// Buffers that are filled in turn.
class Ring {
 public:
  explicit Ring(int64_t size) : free_at_(size) {}

  /// Moves to the next buffer, and returns when it can be written.
  double take() {
    if (++current_ == free_at_.size()) current_ = 0;
    return free_at_[current_];
  }
  void hold_until(double time) { free_at_[current_] = time; }

 private:
  std::vector<double> free_at_;
  size_t current_ = 0;
};

/// One operand's progress through a tile.
struct Stream {
  const Feed& feed;
  std::string_view data_name;
  std::string_view scale_name;
  Ring l1;
  Ring l0;
  int64_t rows = 0;
  bool copies = false;
  int64_t data_end = 0;
  int64_t scale_end = 0;
  double arrival = 0;

  void start(int64_t tile_rows, bool tile_copies) {
    rows = tile_rows;
    copies = tile_copies;
    data_end = scale_end = 0;
  }
  double bytes() const { return copies ? feed.panel_bytes(rows) : 0; }
  double cycles() const { return copies ? feed.panel_cycles(rows) : 0; }
};

class Core {
 public:
  Core(const Kernel& kernel, const Feed& a, const Feed& b, std::vector<Event>* events)
      : kernel_(kernel),
        constants_(kernel.chip.constants),
        a_{a, "copy A", "copy A's scales", Ring(a.slots()), Ring(kernel.tiling.db_l0a)},
        b_{b, "copy B", "copy B's scales", Ring(b.slots()), Ring(kernel.tiling.db_l0b)},
        l0c_(kernel.tiling.db_l0c),
        events_(events) {
    free_at_.fill(constants_.startup_us * kernel.chip.megahertz);
  }

  void run_tile(const Tile& tile, const Wave& wave) {
    a_.start(tile.rows, tile.copies_a);
    b_.start(tile.columns, tile.copies_b);
    const double alone = a_.cycles() + b_.cycles();
    if (alone > 0)
      stretch_ = contended_cycles(constants_, wave, a_.bytes() + b_.bytes(), alone) / alone;
    const StepCosts costs(kernel_, a_.feed, b_.feed, tile.rows, tile.columns);

    // With UnitFlag, the cube and fixpipe hand L0C over in small pieces, so that the first step may
    // run beside the last tile's output, and this tile's output beside the last step.
    const bool unit_flag = kernel_.tiling.unit_flag.value_or(false);
    const double l0c_free = l0c_.take();
    double last_mac = 0;
    for (int64_t k = 0; k < kernel_.problem.k;) {
      refill(a_, k);
      refill(b_, k);
      const int64_t length = std::min({kernel_.tiling.base_k, a_.data_end - k, b_.data_end - k});
      last_mac = costs.mac(length);
      step(costs, length, k > 0 ? 0 : l0c_free - (unit_flag ? last_mac : 0));
      k += length;
    }
    const double overlap = unit_flag ? std::min(last_mac, costs.fixpipe()) : 0;
    l0c_.hold_until(issue(kFixpipe, "store C", signal(kMac) - overlap, costs.fixpipe()));
  }

  CoreTime finish() {
    time_.total = std::ranges::max(free_at_);
    return time_;
  }

 private:
  /// When the other pipes learn that this one's last instruction is done.
  double signal(Pipe pipe) const { return free_at_[pipe] + constants_.sync_cycles; }

  double issue(Pipe pipe, std::string_view name, double ready, double cycles) {
    const double begin = std::max(ready, free_at_[pipe]);
    time_.load[pipe] += cycles;
    // A pipe hides its latency only behind the instruction before.
    if (pipe == kMac) cycles += std::min(begin - free_at_[pipe], constants_.mac_fill_cycles);
    if (pipe == kMte2) cycles += std::min(begin - free_at_[pipe], constants_.copy_fill_cycles);
    free_at_[pipe] = begin + cycles;
    time_.busy[pipe] += cycles;
    if (events_ != nullptr && events_->size() < kMaxEvents) {
      events_->push_back({pipe, name, begin, begin + cycles});
    }
    return signal(pipe);
  }

  void refill(Stream& stream, int64_t k) {
    if (k < stream.data_end) return;
    const Feed& feed = stream.feed;
    const int64_t rest = kernel_.problem.k - k;
    stream.data_end = k + std::min(feed.copy_length(), rest);
    if (!stream.copies) return;
    const double ready = stream.l1.take();
    if (k >= stream.scale_end) {
      stream.scale_end = k + std::min(feed.scale_length(), rest);
      const double cycles = feed.scale_copy_cycles(stream.rows, stream.scale_end - k);
      if (cycles > 0) issue(kMte2, stream.scale_name, ready, stretch_ * cycles);
    }
    stream.arrival = issue(kMte2, stream.data_name, ready,
                           stretch_ * feed.copy_cycles(stream.rows, stream.data_end - k));
  }

  void step(const StepCosts& costs, int64_t length, double l0c_free) {
    const double issued = issue(kScalar, "issue", 0, costs.scalar());
    const double can_load = std::max({issued, a_.arrival, b_.arrival, a_.l0.take(), b_.l0.take()});
    const double loaded = issue(kMte1, "load L0", can_load, costs.mte1(length));
    a_.l1.hold_until(loaded);
    b_.l1.hold_until(loaded);

    const double multiplied =
        issue(kMac, "multiply", std::max(loaded, l0c_free), costs.mac(length));
    a_.l0.hold_until(multiplied);
    b_.l0.hold_until(multiplied);
  }

  const Kernel& kernel_;
  const Constants& constants_;
  Stream a_;
  Stream b_;
  Ring l0c_;
  std::vector<Event>* events_;
  double stretch_ = 1;  // how much the other cores slow this tile's copies
  std::array<double, std::size(kPipeNames)> free_at_;
  CoreTime time_;
};

}  // namespace

CoreTime simulate_core(const Kernel& kernel, const Feed& a, const Feed& b,
                       std::span<const Tile> tiles, std::span<const Wave> waves,
                       std::vector<Event>* events) {
  Core core(kernel, a, b, events);
  for (size_t i = 0; i < tiles.size(); ++i) core.run_tile(tiles[i], waves[i]);
  return core.finish();
}

}  // namespace nibblas::ascend
