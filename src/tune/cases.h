// What the CPU's search and the Ascend model's share.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "nibblas/tiling.h"
#include "nibblas/tune.h"

namespace nibblas {

/// The request, with mstuner's group count if it names a grouped kernel and gives none. Throws
/// ValueError for sizes or a kernel name that mstuner would not take.
TuneRequest checked_request(TuneRequest request);

/// Sizes that add up to `rows`, and are the same on every call.
std::vector<int64_t> random_group_sizes(int64_t count, int64_t rows);

/// Whether the text is part of the name of a CATLASS or Ascend C kernel, and of no CPU kernel.
bool names_ascend_kernel(std::string_view text);

struct CaseShape {
  std::string kernel;  ///< Such as "catlass_gemm_00_basic_matmul".
  std::array<std::string, 3> operands;
  std::array<int64_t, 3> l1;
  std::array<int64_t, 3> l0;
  Swizzle swizzle;
};

/// A case with its description, and no id or time yet.
TuneCase make_case(const CaseShape& shape);

}  // namespace nibblas
