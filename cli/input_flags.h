// The flags that say where an input is and how to read it. Raw files need them. A file that
// describes itself needs none, and must agree with those that are given.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "command.h"
#include "location.h"
#include "nibblas/error.h"
#include "nibblas/stored.h"

namespace nibblas::cli {

struct InputFlags {
  /// The positional input, --dtype and --shape.
  void declare_dense(Flags& flags, Need need = Need::required);
  /// Those, and the flags of a block tensor whose parts are in separate files.
  void declare(Flags& flags, Need need = Need::required);

  /// Requires --format and --layout.
  BlockSpec block_spec(const Dims& logical_shape) const;
  void check_agrees(const TensorSpec& spec, std::string_view what) const;

  Location file;
  std::optional<DType> dtype = {};
  std::optional<Dims> shape = {};
  std::optional<Location> scales = {};
  std::optional<std::string> global_scale = {};  ///< A number or a location.
  std::optional<Format> format = {};
  std::optional<int> axis = {};
  std::optional<ScaleLayout> layout = {};
  std::optional<ScaleOrder> scale_order = {};
  std::optional<GlobalScope> global_scope = {};
};

/// Whether `order` stores the scales as the spec does, under whichever name.
bool has_scale_order(const BlockSpec& spec, ScaleOrder order);

/// The flag's value, without which the file cannot be read.
template <class T>
const T& needed(const std::optional<T>& value, std::string_view flag, const Location& file) {
  if (!value) throw ValueError("give " + std::string(flag) + ": " + file.text + " does not say");
  return *value;
}

}  // namespace nibblas::cli
