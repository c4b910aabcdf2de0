#include "core/names.h"
#include "nibblas/ascend.h"

namespace nibblas::ascend {
namespace {

// The 960's figures are not published. These are the ones that CANN's tiling tests give it.
constexpr Chip kChips[] = {
    {"ascend910b1", "ascend910b", Generation::ascend910b, 48, 192 << 10},
    {"ascend950pr", "ascend950", Generation::ascend950, 64, 248 << 10},
    {"ascend950dt", "", Generation::ascend950, 64, 248 << 10},
    {"ascend960pr", "ascend960", Generation::ascend960, 64, 248 << 10},
    {"ascend960dt", "", Generation::ascend960, 64, 248 << 10},
};

}  // namespace

std::span<const Chip> chips() { return kChips; }

const Chip& find_chip(std::string_view name) {
  return kChips[parse_name<size_t>(kChips, name, "chip")];
}

}  // namespace nibblas::ascend
