// Every rank can draw every rank's data from a seed, so each checks its results alone, against
// one-process matmuls and plain float additions. A failure must not skip a collective call, so
// these tests use EXPECT, never ASSERT.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "nibblas/dist/dist.h"
#include "support/harness.h"
#include "support/random.h"

namespace nibblas::dist {

using test::Dice;

/// A barrier that leaves the cores to those that have not reached it.
void meet_idly(MPI_Comm group);

/// Splits the ranks into groups of these sizes, and a last of the rest. Each group calls visit.
void in_groups(std::initializer_list<int> sizes, const std::function<void(MPI_Comm)>& visit);

/// With 8 ranks: groups of 1, 2, 3, 4, 6 and 8, each in shared windows, by messages, and mixed.
void on_every_job(const std::function<void(Communicator&)>& visit);

/// Groups of 3 and of the rest, in shared windows and by messages.
void on_both_transports(const std::function<void(MPI_Comm, CommunicatorOptions)>& visit);

/// A format, or else a dtype.
struct Kind {
  std::optional<Format> format;
  DType dtype = DType::float32;
};

std::vector<Kind> all_kinds();
DType any_float(Dice& dice);

/// Values of many magnitudes, so that the order of a sum shows in its bits.
Tensor random_floats(DType dtype, const Dims& shape, uint64_t seed);

/// Random values [..., rows, depth], stored in a random orientation and layout.
class Values {
 public:
  Values(const Kind& kind, const Dims& shape, uint64_t seed, bool is_plain = false);

  Operand as_a() const;
  /// [..., depth, rows]
  Operand as_b(bool prepack = false) const;
  MutableOperand as_output() const;
  /// Some of a plain one's rows or columns.
  Operand part(int axis, const Interval& indices) const;

 private:
  std::optional<BlockTensor> blocks_;
  std::optional<Tensor> dense_;
  bool is_transposed_ = false;
};

/// Sizes that add up to `total`, some of them 0.
std::vector<Interval> random_split(Dice& dice, int64_t total, int ranks, int64_t step = 1);

/// Starts as NaNs, and may be padded or stored by columns.
struct Output : MutableTensorView {
  Output(DType dtype, int64_t rows, int64_t columns, uint64_t seed = 0);

  Tensor storage;
};

Tensor product_of(const Operand& a, const Operand& b, const MatmulOptions& options = {});
Tensor converted(const TensorView& x, DType dtype);
/// Its values in float32, row by row.
std::vector<float> floats_of(const Operand& x);
TensorView matrix_of(const std::vector<float>& values, int64_t rows, int64_t columns);
TensorView block_of(const TensorView& matrix, const Interval& rows, const Interval& columns);

/// Compares bits, after rounding `expected` to the type of `actual`.
testing::AssertionResult has_bits_of(const TensorView& actual, const TensorView& expected);

/// One random call of each, which is the same call on every rank for one seed.
void try_all_gather_matmul(Communicator& comm, const Kind& a, const Kind& b, uint64_t seed);
void try_reduce_scatter(Communicator& comm, const Kind& a, const Kind& b, uint64_t seed);
void try_all_reduce(Communicator& comm, const Kind& a, const Kind& b, uint64_t seed);
void try_all_gather(Communicator& comm, const Kind& a, const Kind& b, uint64_t seed);
void try_all_to_all(Communicator& comm, const Kind& a, const Kind& b, uint64_t seed);
void try_all_to_all_matmul(Communicator& comm, const Kind& a, const Kind& b, uint64_t seed);
void try_experts(Communicator& comm, const Kind& a, const Kind& b, uint64_t seed);

using Trial = void (*)(Communicator&, const Kind&, const Kind&, uint64_t);

/// Runs a trial on every job, and in all on every pair of kinds.
void try_everywhere(Trial trial);

}  // namespace nibblas::dist
