// A round is a band of each rank's experts, so no expert's weights are read twice.
#pragma once

#include <optional>
#include <vector>

#include "dist/product.h"
#include "dist/route.h"
#include "dist/rows.h"

namespace nibblas::dist {

/// Checks that the route is this communicator's, and makes it the same on every rank.
void state_route(Terms& terms, const Route& route);

void check_count(int64_t rows, std::string_view what, int64_t wanted, std::string_view unit);

/// A route, cut into rounds.
class Bands {
 public:
  Bands(const Window& window, const Route& route, int rounds)
      : route_(route.storage()), ranks_(window.size()), rounds_(rounds) {}

  int rounds() const { return rounds_; }
  Interval experts(int round) const {
    return shard(std::ssize(route_.group_sizes), rounds_, round);
  }

  /// The sent rows that go to one rank in a round.
  Interval sent(int rank, int round) const {
    const Interval all = shard(route_.experts, ranks_, rank);
    const Interval band = shifted(shard(all.size(), rounds_, round), all.begin);
    return {route_.sent_starts[band.begin], route_.sent_starts[band.end]};
  }

  /// The rows that come here in a round.
  Interval received(int round) const {
    const Interval band = experts(round);
    return {route_.received_starts[band.begin * ranks_], route_.received_starts[band.end * ranks_]};
  }

  /// Calls visit(rows here, first row of the source's part) for each expert. Returns the total.
  template <class Visit>
  int64_t for_each_run(int source, int round, Visit visit) const {
    const Interval band = experts(round);
    int64_t count = 0;
    for (int64_t expert = band.begin; expert < band.end; ++expert) {
      const int64_t* start = &route_.received_starts[expert * ranks_ + source];
      if (start[1] > start[0]) visit(Interval{start[0], start[1]}, count);
      count += start[1] - start[0];
    }
    return count;
  }
  int64_t count(int source, int round) const {
    return for_each_run(source, round, [](const Interval&, int64_t) {});
  }

 private:
  const Route::Storage& route_;
  int ranks_;
  int rounds_;
};

/// This rank's grouped matmul, checked once and then computed band by band.
class ExpertProduct {
 public:
  /// `out` stands for the result's columns, and may be the residual.
  ExpertProduct(Terms& terms, const Route& route, const RowFormat& format, const Operand& b,
                const MutableTensorView& out, const Options& options, const Outputs& outputs);

  Bands bands(const Window& window) const;

  /// `a` and `out` have just the round's rows.
  void multiply(const Bands& bands, int round, const Rows& a, const MutableTensorView& out,
                const Context& context);

 private:
  const Route& route_;
  const Operand& b_;
  MatmulOptions options_;
  std::optional<TensorView> residual_;
  std::vector<int64_t> sizes_;
  std::optional<RoundCount> rounds_;
};

}  // namespace nibblas::dist
