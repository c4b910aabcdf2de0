#include <fmt/core.h>

#include "commands.h"
#include "nibblas/block_tensor.h"
#include "nibblas/machine.h"

namespace nibblas::cli {
namespace {

template <class Values>
std::string join_names(const Values& values) {
  std::string text;
  for (const auto value : values) text.append(text.empty() ? "" : ", ").append(name(value));
  return text;
}

class Info : public Command {
 public:
  void declare(Flags& flags) override {
    flags.describe("Show the CPU, the kernels that it runs, and the formats", "nibblas info");
    flags.context(context_);
  }

  int run() override {
    fmt::print("nibblas {}\n", version());
    fmt::print("CPU:     {}, {} KiB of level 2 cache a core\n", cpu_name(), l2_cache_bytes() >> 10);
    fmt::print("threads: {}\n", context_.resolved_threads());
    fmt::print("kernels: {}\n", join_names(supported_isas()));
    fmt::print("in use:  {}\n", name(context_.resolved_isa()));
    fmt::print("formats: {}\n", join_names(all_formats()));
    return 0;
  }

 private:
  Context context_;
};

}  // namespace

std::unique_ptr<Command> make_info() { return std::make_unique<Info>(); }

}  // namespace nibblas::cli
