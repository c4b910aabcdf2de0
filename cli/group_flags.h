#pragma once

#include <optional>
#include <string>
#include <vector>

#include "inputs.h"
#include "nibblas/matmul.h"

namespace nibblas::cli {

/// --group-sizes and --group-ends.
class GroupFlags {
 public:
  void declare(Flags& flags);

  /// Unset if neither was given. The values live as long as this does.
  std::optional<Groups> open(Inputs& inputs);

 private:
  std::optional<std::string> sizes_;
  std::optional<std::string> ends_;
  std::vector<int64_t> values_;
};

}  // namespace nibblas::cli
