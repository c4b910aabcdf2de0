// Collective products of matrices. A subscript r marks what may differ from rank to rank: any sizes
// will do, 0 included, as long as they add up. Operands are whatever matmul() takes.
#pragma once

#include <optional>
#include <variant>

#include "nibblas/dist/communicator.h"
#include "nibblas/matmul.h"

namespace nibblas::dist {

struct Options {
  /// Where K is split, bias and residual are added once, after the sum, and there is no activation.
  /// Elsewhere all of it applies to this rank's product.
  MatmulOptions matmul = {};
  /// At most this many rounds, up to kMaxRounds. 0 chooses. It never changes a result.
  int rounds = 0;
};

/// Room for rows of a left operand, of its format or dtype. Each row is contiguous, its scales are
/// plain, and in nvfp4 it has a global scale of its own.
using MutableOperand = std::variant<MutableBlockView, MutableTensorView>;

/// out [M, N_r] = (every rank's a [M_r, K], stacked) x b [K, N_r]. `gathered` receives the stack.
void all_gather_matmul(Communicator& comm, const Operand& a, const Operand& b,
                       const MutableTensorView& out, const Options& options = {},
                       const Context& context = {});
void all_gather_matmul(Communicator& comm, const Operand& a, const Operand& b,
                       const MutableTensorView& out, const MutableOperand& gathered,
                       const Options& options = {}, const Context& context = {});

/// out [M_r, N] = this rank's rows of ((p0 + p1) + ...) + bias + residual, in float32, where p_r is
/// the float32 product a [M, K_r] x b [K_r, N].
void matmul_reduce_scatter(Communicator& comm, const Operand& a, const Operand& b,
                           const MutableTensorView& out, const Options& options = {},
                           const Context& context = {});

/// out = gamma x y / sqrt(mean(y^2) + epsilon) along each row, where y is the result as stored.
struct RmsNorm {
  TensorView gamma;  ///< [N]
  MutableTensorView out;
  double epsilon = 1e-6;
};

struct AllReduceOptions {
  /// Every rank passes the same bias and the same residual.
  MatmulOptions matmul = {};
  int rounds = 0;
  /// 1: every rank adds up everything. 2: each adds up a share, and passes it on. 0 chooses by
  /// size. It never changes a result.
  int shots = 0;
  std::optional<RmsNorm> norm = {};
};

/// out [M, N] = the whole of matmul_reduce_scatter's sum, on every rank.
void matmul_all_reduce(Communicator& comm, const Operand& a, const Operand& b,
                       const MutableTensorView& out, const AllReduceOptions& options = {},
                       const Context& context = {});

/// out [M, N] = every rank's a [M_r, K_r] x b [K_r, N], stacked.
void matmul_all_gather(Communicator& comm, const Operand& a, const Operand& b,
                       const MutableTensorView& out, const Options& options = {},
                       const Context& context = {});

/// out [M, N_r] = this rank's columns of matmul_all_gather's result.
void matmul_all_to_all(Communicator& comm, const Operand& a, const Operand& b,
                       const MutableTensorView& out, const Options& options = {},
                       const Context& context = {});

/// out [M_r, N_r] = (this rank's rows of every rank's a [M, K_r], side by side) x b [K, N_r].
/// Block-scaled parts start on block boundaries, and nvfp4 ones have equal global scales.
void all_to_all_matmul(Communicator& comm, const Operand& a, const Operand& b,
                       const MutableTensorView& out, const Options& options = {},
                       const Context& context = {});

}  // namespace nibblas::dist
