// The tilings that tune() has found, in memory and on disk. See docs/tuning.md.
#pragma once

#include <atomic>
#include <compare>
#include <filesystem>
#include <map>
#include <optional>
#include <shared_mutex>
#include <string>
#include <vector>

#include "nibblas/block_tensor.h"
#include "nibblas/machine.h"
#include "nibblas/tiling.h"

namespace nibblas {

/// How a matmul operand is stored.
struct OperandKind {
  enum class Order : uint8_t { row, column, packed };

  std::optional<Format> format = Format::mxfp4;  ///< Unset if it is dense.
  DType dense = DType::float32;                  ///< Otherwise float32.
  Order order = Order::row;
  ScaleLayout layout = ScaleLayout::plain;  ///< Plain if it is dense or packed.

  friend auto operator<=>(const OperandKind&, const OperandKind&) = default;
};

/// For example "mxfp4:row", "bf16:packed" or "nvfp4:column:swizzled".
std::string to_string(const OperandKind& kind);
/// What is left out is mxfp4, row and plain.
OperandKind parse_operand_kind(std::string_view text);

struct TuningKey {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  int64_t groups = 0;  ///< 0 unless it is a grouped matmul.
  OperandKind a = {};
  OperandKind b = {};
  bool in_float64 = false;  ///< Accumulate::exact on a pair that is not exact anyway.
  Isa isa = Isa::portable;
  int threads = 0;

  friend auto operator<=>(const TuningKey&, const TuningKey&) = default;
};

/// Any threads may use it at once.
class TuningTable {
 public:
  /// A quick test that spares most calls the making of a key.
  bool has_shape(int64_t m, int64_t n, int64_t k) const;
  std::optional<Tiling> find(const TuningKey& key) const;
  /// No tiling means the default. Throws ValueError if no matmul could take the tiling.
  void set(const TuningKey& key, const std::optional<Tiling>& tiling);
  int64_t size() const { return size_; }

 private:
  mutable std::shared_mutex mutex_;
  std::map<TuningKey, Tiling> entries_;
  std::atomic<int64_t> size_ = 0;
};

/// NIBBLAS_TUNING_DIR, or else nibblas/tuning under XDG_CACHE_HOME or ~/.cache. Empty if that
/// variable is "off", or there is no home.
std::filesystem::path tuning_folder();

/// Writes one entry for this CPU, whole or not at all, and returns its path.
std::filesystem::path save_tuning(const std::filesystem::path& folder, const TuningKey& key,
                                  const std::optional<Tiling>& tiling);

/// Adds this CPU's entries to `table`. Returns a line for each file that it had to skip.
std::vector<std::string> load_tunings(const std::filesystem::path& folder, TuningTable& table);

/// The table of a Context that names none. The first call loads it from tuning_folder(), and tells
/// standard error what it skipped.
TuningTable& stored_tunings();

}  // namespace nibblas
