#include <cstdio>
#include <exception>
#include <new>

#include "commands.h"
#include "process.h"
#include "text.h"

namespace {

int report(const char* problem) {
  std::fflush(stdout);
  std::fprintf(stderr, "nibblas: %s\n", problem);
  return nibblas::cli::kBadInput;
}

}  // namespace

int main(int argc, char** argv) {
  using namespace nibblas::cli;
  constexpr NamedCommand kCommands[] = {
      {"quantize", make_quantize}, {"dequantize", make_dequantize}, {"convert", make_convert},
      {"permute", make_permute},   {"inspect", make_inspect},       {"matmul", make_matmul},
      {"sample", make_sample},     {"compare", make_compare},       {"bench", make_bench},
      {"tune", make_tune},         {"model", make_model},           {"info", make_info},
  };
  fill_closed_streams();
  report_unreadable_mappings();
  try {
    const int status = run_command_line(kCommands, argc, argv);
    const bool is_printed = std::fflush(stdout) == 0 && std::ferror(stdout) == 0;
    return is_printed ? status : report("cannot write to standard output");
  } catch (const std::bad_alloc&) {
    return report("there is not enough memory for these sizes");
  } catch (const std::exception& error) {
    return report(printable(error.what()).c_str());
  }
}
