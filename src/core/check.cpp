#include "core/check.h"

namespace nibblas {

std::string format_message(std::string_view message, std::format_args args) {
  return std::vformat(message, args);
}

}  // namespace nibblas
