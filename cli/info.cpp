
#include <print>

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
    std::println("nibblas {}", version());
    std::println("CPU:     {}, {} KiB of level 2 cache a core", cpu_name(), l2_cache_bytes() >> 10);
    std::println("threads: {}", context_.resolved_threads());
    std::println("kernels: {}", join_names(supported_isas()));
    std::println("in use:  {}", name(context_.resolved_isa()));
    std::println("formats: {}", join_names(all_formats()));
    return 0;
  }

 private:
  Context context_;
};

}  // namespace

std::unique_ptr<Command> make_info() { return std::make_unique<Info>(); }

}  // namespace nibblas::cli
