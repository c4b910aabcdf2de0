// Searches a matmul's tilings, by timing this CPU or by asking the Ascend model. The requests and
// reports follow mstuner_catlass. See docs/tuning.md.
#pragma once

#include <array>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "nibblas/ascend_chips.h"
#include "nibblas/context.h"
#include "nibblas/matmul.h"
#include "nibblas/sample.h"

namespace nibblas {

inline constexpr int64_t kMaxGroupCount = 65535;

struct TuneRequest {
  int64_t m = 256;
  int64_t n = 512;
  int64_t k = 1024;
  /// Keeps the cases whose description holds this text.
  std::string kernels = {};
  /// "TYPE" or "TYPE:LAYOUT", such as "mxfp4:column". Empty means the default.
  std::string a = {};
  std::string b = {};
  std::string c = {};
  /// Asks for a grouped matmul, with random boundaries along M.
  std::optional<int64_t> group_count = {};
  /// Only repeated in the report.
  int64_t device = 0;
};

struct TuneCase {
  int64_t id = 0;
  /// 0 if the case failed.
  double microseconds = 0;
  std::string description = {};
  std::string l0_tile_shape = {};
  std::string l1_tile_shape = {};
  std::string swizzle = {};
  std::array<std::string, 3> operands = {};  ///< A, B and C.
  /// As `--tiling` takes it, or as flags of `nibblas model`.
  std::string tiling = {};
};

struct TuneReport {
  /// "measured on CPU" or "predicted for CHIP".
  std::string origin = {};
  TuneRequest request = {};
  /// In the order in which they ran.
  std::vector<TuneCase> cases = {};
  int64_t winner_id = 0;
  /// How many legal candidates there were, tried or not.
  int64_t candidates = 0;
  /// What to make of the result, a line each.
  std::vector<std::string> notes = {};

  const TuneCase& winner() const { return cases.at(winner_id - 1); }
};

struct TuneOptions {
  /// The search ends after about this long, though never before the default has been timed.
  double seconds = 60;
  /// Times every candidate, not the most promising tenth.
  bool exhaustive = false;
  /// Puts the winner in the context's table and, if it names none, in tuning_folder().
  bool store = true;
  SampleData data = SampleData::gaussian;
  Accumulate accumulate = Accumulate::fast;
  /// Told how many more cases have been timed, and how many are planned in all.
  std::function<void(int64_t timed, int64_t planned)> on_progress = {};
  /// Asked between tiles. Once it is true, the search ends with what it has measured, or throws
  /// Error if that is nothing.
  std::function<bool()> should_stop = {};
};

/// Times tilings on this CPU, on random operands. Case 1 is the default tiling, and wins unless
/// another is faster by more than the noise.
TuneReport tune(const TuneRequest& request, const TuneOptions& options = {},
                const Context& context = {});

/// Ranks CATLASS's cases if `kernels` is given, and else also the best tilings of each type. It
/// stores nothing.
TuneReport tune(const ascend::Chip& chip, const TuneRequest& request);

/// mstuner's listing of each case and its `Top 10:` block, and then the notes. `saved` is the CSV
/// file to name, if any.
std::string to_string(const TuneReport& report, const std::filesystem::path& saved = {});

/// Writes every case, and a .meta.json beside the file.
void write_csv(const TuneReport& report, const std::filesystem::path& path);

}  // namespace nibblas
