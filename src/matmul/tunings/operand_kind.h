#pragma once

#include <array>
#include <string_view>

namespace nibblas {

/// The parts of "TYPE:LAYOUT:MORE". Those left out are empty.
std::array<std::string_view, 3> split_operand(std::string_view text);

}  // namespace nibblas
