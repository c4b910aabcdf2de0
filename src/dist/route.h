// A rank sends one row for each choice of each token, sorted by expert, so the rows for any run of
// experts are one part.
#pragma once

#include <vector>

#include "nibblas/dist/experts.h"

namespace nibblas::dist {

struct Route::Storage {
  /// The call that made it. Its communicator's id is unique in this process.
  uint64_t communicator = 0;
  uint64_t call = 0;
  int64_t experts = 0;
  int64_t tokens = 0;
  int64_t top_k = 0;

  /// Where each expert's rows start among those that this rank sends, and where the last ends.
  std::vector<int64_t> sent_starts;
  /// The token of each of those rows.
  std::vector<int64_t> sent_tokens;
  /// The row of each choice, [tokens, top_k], or -1.
  std::vector<int64_t> row_of_choice;

  /// For each of this rank's experts, and then each source: where its rows start among those that
  /// come here, and where the last ends.
  std::vector<int64_t> received_starts;
  std::vector<int64_t> group_sizes;
};

}  // namespace nibblas::dist
