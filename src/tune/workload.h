#pragma once

#include <variant>
#include <vector>

#include "matmul/problem.h"
#include "nibblas/tune.h"
#include "nibblas/tuning_table.h"

namespace nibblas {

/// The matmul that a request describes, on random operands.
class Workload {
 public:
  Workload(const TuneRequest& request, const TuneOptions& options, const Context& context);

  /// With no tiling it takes the default, whatever has been tuned.
  void run(const std::optional<Tiling>& tiling, const Context& context) const;

  /// Runs the default tiling, and keeps its result.
  void set_reference(const Context& context);
  bool gives_reference(const Tiling& tiling, const Context& context) const;

  const TuningKey& key() const { return key_; }
  /// The whole product, or its groups with the largest first.
  const std::vector<Problem>& problems() const { return problems_; }
  /// A, B and C, as in "mxfp4:row".
  const std::array<std::string, 3>& operands() const { return operands_; }

 private:
  Operand draw(const OperandKind& kind, Role role, const Dims& shape, SampleData data,
               const Context& context);

  std::vector<std::variant<Tensor, BlockTensor>> memory_;
  Operand a_;
  Operand b_;
  std::vector<int64_t> group_sizes_;
  Accumulate accumulate_;
  std::optional<Tensor> storage_;
  MutableTensorView out_;
  std::vector<uint8_t> reference_;
  std::vector<Problem> problems_;
  TuningKey key_;
  std::array<std::string, 3> operands_;
  mutable TuningTable nothing_tuned_;
};

/// A, B and C, with the defaults filled in. Throws ValueError for what matmul does not take.
std::array<OperandKind, 3> operand_kinds(const TuneRequest& request);

}  // namespace nibblas
