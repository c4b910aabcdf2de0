// The operators that multiply, and then only move the result.

#include <vector>

#include "core/integer.h"
#include "dist/producer.h"
#include "dist/stream_rows.h"
#include "dist/whole_call.h"
#include "nibblas/dist/rounds.h"
#include "nibblas/permute.h"

namespace nibblas::dist {
namespace {

/// What the ranks have stated.
struct Stated {
  Term rows{};
  Term depth{};
  std::optional<Term> columns;  ///< Unset if every rank takes all.
};

/// How a rank's own part of its product gets into `out`.
enum class OwnPart : uint8_t {
  streamed,  ///< The others need it too, so each strip goes to the window and on to `out`.
  apart,     ///< No other rank needs it, so a matmul of its own writes it to `out` alone.
  copied,    ///< From the window, like the others' parts.
};

/// Stacks this rank's columns of every rank's product in `out`.
class Collector {
 public:
  Collector(Window& window, const Producer& producer, const Stated& stated,
            const MutableTensorView& out)
      : window_(window),
        producer_(producer),
        stated_(stated),
        out_(out),
        columns_(columns_of(window.rank())),
        own_part_(choose_own_part()) {}

  void run() {
    int rounds = 0;
    for (int source = 0; source < window_.size(); ++source) {
      grids_.push_back(producer_.grid(window_, rows_of(source).size(), cached_rounds(source)));
      if (is_collected(source)) producer_.expect(window_, source, grids_.back(), needs_);
      rounds = std::max(rounds, grids_.back().rounds());
    }
    const Grid& own = grids_[window_.rank()];
    const int first = first_round(window_, own, needs_);
    run_rounds(
        window_,
        {{"collect", rounds, 0, [&](int round) { collect(round); }},
         {"multiply", own.rounds(), {}, [&](int i) { multiply((first + i) % own.rounds()); }}});
  }

 private:
  Interval rows_of(int rank) const { return window_.shard(stated_.rows, rank); }
  Interval columns_of(int rank) const {
    return stated_.columns ? window_.shard(*stated_.columns, rank) : Interval{0, out_.shape[1]};
  }
  int64_t gathered_bytes(int source) const {
    return rows_of(source).size() * out_.shape[1] * storage_bits(out_.dtype) / 8;
  }
  bool is_collected(int source) const {
    return source != window_.rank() || own_part_ == OwnPart::copied;
  }
  MutableTensorView place_of(int source, const Rect& part) const {
    return part_of(out_, part.from(-rows_of(source).begin, columns_.begin));
  }

  OwnPart choose_own_part() const {
    if (stated_.columns || window_.size() == 1)
      return producer_.can_multiply_apart(columns_) ? OwnPart::apart : OwnPart::copied;
    // A smaller product is cheap to copy from the cache, and a thinner one is stored in short runs.
    constexpr int64_t kLeastBytes = 1 << 20;
    constexpr int64_t kShortestSide = 128;
    const bool is_large = gathered_bytes(window_.rank()) >= kLeastBytes &&
                          std::min(rows_of(window_.rank()).size(), out_.shape[1]) >= kShortestSide;
    return is_large && out_.strides[1] == 1 ? OwnPart::streamed : OwnPart::copied;
  }

  /// The rounds that let the others gather a product from the cache. With a longer K, the packing
  /// that rounds repeat costs more than that saves.
  int64_t cached_rounds(int source) const {
    constexpr int64_t kRoundBytes = 4 << 20;
    constexpr int64_t kLongestDepth = 512;
    if (stated_.columns || window_.size() == 1 ||
        window_.told(stated_.depth, source) > kLongestDepth)
      return 1;
    return ceil_div(gathered_bytes(source), kRoundBytes);
  }

  void multiply(int round) const {
    const Grid& grid = grids_[window_.rank()];
    const Rect rect = grid[round];
    const Rect kept = needs_(window_.rank(), round, rect);
    const MutableTensorView place = place_of(window_.rank(), kept);
    if (own_part_ == OwnPart::copied) return producer_.run(window_, round, rect, needs_);
    if (own_part_ == OwnPart::streamed) return producer_.run(window_, round, rect, needs_, &place);
    for (const Interval& side : {Interval{columns_.end, grid.columns}, Interval{0, columns_.begin}})
      producer_.run(window_, round, {rect.rows, overlap(rect.columns, side)}, needs_);
    producer_.multiply(kept, place, window_.context());
  }

  void collect(int round) const {
    // permute() decides this by the size of one part, but all of out passes through the cache.
    constexpr int64_t kMostCachedBytes = 8 << 20;
    const bool is_streamed = own_part_ == OwnPart::streamed &&
                             contiguous_bytes(out_.dtype, out_.shape) > kMostCachedBytes;
    for (int source = 0; source < window_.size(); ++source) {
      const Rect part = needs_(window_.rank(), round, grids_[source][round]);
      if (part.empty() || !is_collected(source)) continue;
      const TensorView from = window_.part(source, round);
      if (is_streamed) {
        stream_rows(from, place_of(source, part), window_.context());
      } else {
        permute(from, {0, 1}, place_of(source, part), window_.context());
      }
    }
  }

  Window& window_;
  const Producer& producer_;
  const Stated& stated_;
  const MutableTensorView& out_;
  const Interval columns_;
  const OwnPart own_part_;
  const Needs needs_ = [this](int reader, int, const Rect& rect) {
    return Rect{rect.rows, overlap(rect.columns, columns_of(reader))};
  };
  std::vector<Grid> grids_;
};

void multiply_and_collect(Communicator& comm, std::string_view name, bool splits_columns,
                          const Operand& a, const Operand& b, const MutableTensorView& out,
                          const Options& options, const Context& context) {
  std::optional<Product> product;
  std::optional<Producer> producer;
  Stated stated;
  const auto prepare = [&](Terms& terms) {
    Outputs outputs;
    outputs.add(out, "out");
    outputs.check_rows(a, "a");
    // Other ranks' rows land in out while the residual is still being read.
    if (options.matmul.residual) outputs.check_input(*options.matmul.residual, "residual");
    product.emplace(Product::Kind::whole, a, shape_of(a)[0], b, out, options.matmul, outputs,
                    terms.context());
    terms.same("N", product->columns());
    terms.same("the dtype of out", out.dtype);
    stated.depth = terms.tell(product->depth());
    stated.rows = terms.split("the rows of a", product->rows(), out.shape[0]);
    if (splits_columns) {
      stated.columns = terms.split("the columns of out", out.shape[1], product->columns());
    } else {
      check_extent(out, 1, product->columns());
    }
    producer.emplace(terms, a, *product, out.dtype, options.rounds);
    trace_product(terms, a, b, out, product->rows(), options.matmul);
  };
  const auto body = [&](Window& window) { Collector(window, *producer, stated, out).run(); };
  comm.exchange(name, prepare, body, context);
}

}  // namespace

void matmul_all_gather(Communicator& comm, const Operand& a, const Operand& b,
                       const MutableTensorView& out, const Options& options,
                       const Context& context) {
  multiply_and_collect(comm, "matmul_all_gather", false, a, b, out, options, context);
}

void matmul_all_to_all(Communicator& comm, const Operand& a, const Operand& b,
                       const MutableTensorView& out, const Options& options,
                       const Context& context) {
  multiply_and_collect(comm, "matmul_all_to_all", true, a, b, out, options, context);
}

}  // namespace nibblas::dist
