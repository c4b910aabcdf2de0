#include "nibblas/context.h"

#include <algorithm>
#include <cstdlib>
#include <string>

#include "core/check.h"

namespace nibblas {
namespace {

Isa default_isa() {
  const char* forced = std::getenv("NIBBLAS_ISA");
  if (forced == nullptr || *forced == '\0') return supported_isas().front();
  try {
    return parse_isa(forced);
  } catch (const ValueError& error) {
    fail("NIBBLAS_ISA: {}", error.what());
  }
}

}  // namespace

int Context::resolved_threads() const {
  if (threads < 0 || threads > kMaxThreads) {
    fail("threads must be 1 to {}, or 0 for all cores, not {}", kMaxThreads, threads);
  }
  return threads > 0 ? threads : available_threads();
}

Isa Context::resolved_isa() const {
  const Isa chosen = isa ? *isa : default_isa();
  if (std::ranges::count(supported_isas(), chosen) == 0) {
    std::string choices;
    for (const Isa other : supported_isas()) choices.append(" ").append(name(other));
    fail("this CPU cannot run {}{}; it runs:{}", name(chosen), isa ? "" : " (from NIBBLAS_ISA)",
         choices);
  }
  return chosen;
}

}  // namespace nibblas
