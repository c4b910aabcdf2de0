// The operators that move the left operand, and then multiply. Its rows travel in pieces, one for
// each round. Pieces that are already there when their turn comes are multiplied as one, since each
// matmul reads all of b.

#include <vector>

#include "core/check.h"
#include "dist/product.h"
#include "dist/rows.h"
#include "dist/whole_call.h"
#include "nibblas/dist/rounds.h"

namespace nibblas::dist {
namespace {

constexpr int64_t kShortestPiece = 128;

Interval piece_of(const Interval& rows, int rounds, int round) {
  return shifted(shard(rows.size(), rounds, round, kRowStep), rows.begin);
}

/// What both operators have checked and stated.
struct Gather {
  Rows own;
  std::optional<Product> product;
  std::optional<RoundCount> rounds;
  Term rows{};

  void prepare(Terms& terms, const Operand& like, const Operand& b, const MutableTensorView& out,
               const Options& options, const Outputs& outputs) {
    product.emplace(Product::Kind::whole, like, out.shape[0], b, out, options.matmul, outputs,
                    terms.context());
    check_extent(out, 1, product->columns());
    own.format().state(terms);
    terms.same("K", product->depth());
    rounds.emplace(terms, options.rounds, out.shape[0], product->columns(), product->depth());
    terms.reserve(DType::uint8, own.count(), own.format().pitch());
  }

  TensorView copy_to_window(Window& window, const Interval& part) const {
    const MutableTensorView bytes =
        window.allocate(DType::uint8, part.size(), own.format().pitch());
    own[part].copy_to({own.format(), bytes.data, part.size()}, window.context());
    return bytes;
  }

  void multiply(Window& window, const Rows& a, int64_t first_row,
                const MutableTensorView& out) const {
    const Rect where{{first_row, first_row + a.count()}, {0, out.shape[1]}};
    if (!where.empty())
      product->multiply(a.operand(), where, part_of(out, where), window.context());
  }
};

/// Whether each rank's rows are worth a matmul of their own, where they lie. If not, they are
/// stacked for a single one.
bool multiplies_in_place(const Window& window, const MutableTensorView& out) {
  constexpr int64_t kFewestRowsThatHideMessages = 64;
  const int64_t rows = out.shape[0] / window.size();
  return rows >= std::min(window.uses_messages() ? kFewestRowsThatHideMessages : kTileRows,
                          4 * out.shape[1]);
}

class AllGather {
 public:
  AllGather(Window& window, const Gather& gather, const MutableTensorView& out,
            const std::optional<Rows>& gathered)
      : window_(window), gather_(gather), out_(out), stack_(gathered), done_(window.size()) {
    rounds_ = gather.rounds->agreed(window, out.shape[0] / window.size() / kShortestPiece);
    in_place_ = multiplies_in_place(window, out);
    if (!in_place_ && !stack_) stack_ = scratch_rows(window, format(), out.shape[0]);
  }

  void run() {
    for (int source = 0; source < window_.size(); ++source) {
      for (int round = 0; round < rounds_ && source != window_.rank(); ++round)
        window_.expect(source, round, DType::uint8, piece(source, round).size(), format().pitch());
    }
    const auto keep = [&](int) { take(gather_.own, window_.shard(gather_.rows, window_.rank())); };
    const auto multiply = [&](int) { gather_.multiply(window_, *stack_, 0, out_); };
    const std::string_view taking = in_place_ ? "multiply" : "stack";
    run_rounds(window_, {{"publish", window_.size() > 1 ? rounds_ : 0, {}, [&](int i) { send(i); }},
                         {taking, 1, {}, keep},
                         {taking, rounds_, 0, [&](int round) { receive(round); }}});
    if (!in_place_) run_rounds(window_, {{"multiply", 1, {}, multiply}});
  }

 private:
  const RowFormat& format() const { return gather_.own.format(); }
  Interval piece(int source, int round) const {
    return piece_of(window_.shard(gather_.rows, source), rounds_, round);
  }

  void send(int round) {
    const TensorView bytes =
        gather_.copy_to_window(window_, piece_of({0, gather_.own.count()}, rounds_, round));
    for (int i = 1; i < window_.size(); ++i)
      window_.publish((window_.rank() + i) % window_.size(), round, bytes);
  }

  void take(const Rows& rows, const Interval& place) {
    if (stack_) rows.copy_to((*stack_)[place], window_.context());
    if (in_place_) gather_.multiply(window_, rows, place.begin, out_);
  }

  void receive(int round) {
    const bool next_is_here = round + 1 < rounds_ && window_.arrived(round + 1);
    for (int source = 0; source < window_.size(); ++source) {
      if (source == window_.rank()) continue;
      const auto* start = static_cast<const uint8_t*>(window_.part(source, done_[source]).data);
      const Interval place{piece(source, done_[source]).begin, piece(source, round).end};
      const uint8_t* end = start + place.size() * format().pitch();
      if (next_is_here && window_.part(source, round + 1).data == end) continue;
      take({format(), start, place.size()}, place);
      done_[source] = round + 1;
    }
  }

  Window& window_;
  const Gather& gather_;
  const MutableTensorView& out_;
  std::optional<Rows> stack_;
  std::vector<int> done_;  ///< The rounds of each source that have been taken.
  int rounds_;
  bool in_place_;
};

void gather_and_multiply(Communicator& comm, const Operand& a, const Operand& b,
                         const MutableTensorView& out, const MutableOperand* gathered,
                         const Options& options, const Context& context) {
  Gather gather;
  std::optional<Rows> stack;
  const auto prepare = [&](Terms& terms) {
    Outputs outputs;
    outputs.add(out, "out");
    if (gathered != nullptr) outputs.add(*gathered, "gathered");
    outputs.check_rows(a, "a");
    gather.own = Rows::of(a, terms.context());
    gather.prepare(terms, a, b, out, options, outputs);
    gather.rows = terms.split("the rows of a", gather.own.count(), out.shape[0]);
    if (gathered != nullptr)
      stack = Rows::of(*gathered, gather.own.format(), out.shape[0], "gathered");
    trace_product(terms, a, b, out, out.shape[0], options.matmul);
  };
  const auto body = [&](Window& window) { AllGather(window, gather, out, stack).run(); };
  comm.exchange("all_gather_matmul", prepare, body, context);
}

void join_and_multiply(Window& window, const Gather& gather, Term depths,
                       const MutableTensorView& out) {
  const int ranks = window.size();
  const int rounds = gather.rounds->agreed(window, gather.own.count() / ranks / kShortestPiece);
  const Interval mine = window.shard(gather.rows, window.rank());
  RowFormat format = gather.own.format();
  format.depth = gather.product->depth();
  const Rows joined = scratch_rows(window, format, mine.size());
  const auto place_of = [&](int source, int round) {
    return joined[piece_of({0, mine.size()}, rounds, round)].columns(window.shard(depths, source));
  };
  for (int i = 1; i < ranks; ++i) {
    const int source = (window.rank() + i) % ranks;
    for (int round = 0; round < rounds; ++round) {
      const Rows place = place_of(source, round);
      window.expect(source, round, DType::uint8, place.count(), place.format().pitch());
    }
  }

  const auto send = [&](int round) {
    for (int i = 1; i < ranks; ++i) {
      const int reader = (window.rank() + i) % ranks;
      const Interval part = piece_of(window.shard(gather.rows, reader), rounds, round);
      window.publish(reader, round, gather.copy_to_window(window, part));
    }
  };
  int64_t done = 0;
  const auto multiply = [&](int round) {
    for (int source = 0; source < ranks; ++source) {
      const Rows place = place_of(source, round);
      const Rows part = source == window.rank()
                            ? gather.own[piece_of(mine, rounds, round)]
                            : Rows(place.format(), window.part(source, round).data, place.count());
      part.copy_to(place, window.context());
    }
    if (round + 1 < rounds && window.arrived(round + 1)) return;
    const int64_t end = piece_of({0, mine.size()}, rounds, round).end;
    gather.multiply(window, joined[{done, end}], done, out);
    done = end;
  };
  run_rounds(window, {{"publish", rounds, {}, send}, {"multiply", rounds, 0, multiply}});
}

}  // namespace

void all_gather_matmul(Communicator& comm, const Operand& a, const Operand& b,
                       const MutableTensorView& out, const Options& options,
                       const Context& context) {
  gather_and_multiply(comm, a, b, out, nullptr, options, context);
}

void all_gather_matmul(Communicator& comm, const Operand& a, const Operand& b,
                       const MutableTensorView& out, const MutableOperand& gathered,
                       const Options& options, const Context& context) {
  gather_and_multiply(comm, a, b, out, &gathered, options, context);
}

void all_to_all_matmul(Communicator& comm, const Operand& a, const Operand& b,
                       const MutableTensorView& out, const Options& options,
                       const Context& context) {
  Gather gather;
  Term depths{};
  const auto prepare = [&](Terms& terms) {
    Outputs outputs;
    outputs.add(out, "out");
    outputs.check_rows(a, "a");
    gather.own = Rows::of(a, terms.context());
    RowFormat joined = gather.own.format();
    if (const Dims shape = shape_of(b); !shape.empty()) joined.depth = shape[0];
    gather.prepare(terms, Rows::none(joined).operand(), b, out, options, outputs);
    terms.same("M", gather.own.count());
    gather.rows = terms.split("the rows of out", out.shape[0], gather.own.count());
    depths = terms.split("K", gather.own.format().depth, joined.depth,
                         joined.format ? block_size(*joined.format) : 1);
    terms.same("the global scales of a: quantize its parts with the same ones",
               gather.own.hash_of_global_scales(), [](int64_t) { return std::string_view(); });
    trace_product(terms, a, b, out, out.shape[0], options.matmul);
  };
  const auto body = [&](Window& window) { join_and_multiply(window, gather, depths, out); };
  comm.exchange("all_to_all_matmul", prepare, body, context);
}

}  // namespace nibblas::dist
