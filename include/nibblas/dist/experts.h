// Expert parallelism. Rank r holds the experts shard(experts, ranks, r), and any number of tokens.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "nibblas/dist/operators.h"

namespace nibblas::dist {

inline constexpr int64_t kMaxExperts = int64_t{1} << 20;

/// Which token goes to which expert, for any number of the calls below. It is immutable.
class Route {
 public:
  /// Collective. `expert_ids` is [T_r, top_k], int32 or int64. An id of -1 chooses no expert.
  Route(Communicator& comm, const TensorView& expert_ids, int64_t experts,
        const Context& context = {});

  int64_t tokens() const;
  /// The rows that come to this rank. They are ordered by expert, then source rank, then token.
  int64_t rows() const;
  /// How many of them go to each of this rank's experts.
  std::span<const int64_t> group_sizes() const;

  struct Storage;
  const Storage& storage() const { return *storage_; }

 private:
  std::shared_ptr<const Storage> storage_;
};

/// out [rows, K] = a copy of each token of x [T_r, K] that chose one of this rank's experts.
void dispatch(Communicator& comm, const Route& route, const Operand& x, const MutableOperand& out,
              const Context& context = {});

/// Returns y [rows, N] by the same route. out [T_r, N] = (w0 y0 + w1 y1) + ... over each token's
/// choices, in float32. `weights` is [T_r, top_k], and unset means ones.
void combine(Communicator& comm, const Route& route, const TensorView& y,
             const std::optional<TensorView>& weights, const MutableTensorView& out,
             const Context& context = {});

/// dispatch(), then grouped_matmul() by this rank's experts b [E_r, K, N], into out [rows, N].
void dispatch_matmul(Communicator& comm, const Route& route, const Operand& x, const Operand& b,
                     const MutableTensorView& out, const Options& options = {},
                     const Context& context = {});

/// grouped_matmul() of a [rows, K] by b [E_r, K, N] in float32, then combine().
void matmul_combine(Communicator& comm, const Route& route, const Operand& a, const Operand& b,
                    const std::optional<TensorView>& weights, const MutableTensorView& out,
                    const Options& options = {}, const Context& context = {});

}  // namespace nibblas::dist
