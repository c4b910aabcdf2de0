#include "core/names.h"
#include "nibblas/ascend_tiling.h"

namespace nibblas::ascend {

std::span<const Chip> chips() { return kChips; }

const Chip& find_chip(std::string_view name) {
  return kChips[parse_name<size_t>(kChips, name, "chip")];
}

Input parse_input(std::string_view text) { return parse_name<Input>(kInputs, text, "input type"); }

}  // namespace nibblas::ascend
