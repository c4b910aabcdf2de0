#include "command.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <vector>

#include "nibblas/error.h"
#include "nibblas/profile.h"

namespace nibblas::cli {
namespace {

template <class T>
bool read_whole(std::string_view text, T& value) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end();
}

template <class Parse>
Dims parse_list(std::string_view text, std::string_view separators, Parse parse) {
  Dims values;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find_first_of(separators, start), text.size());
    values.push_back(parse(CLI::detail::trim_copy(std::string(text.substr(start, end - start)))));
    start = end + 1;
  }
  return values;
}

int parse_threads(std::string_view text) {
  const int64_t threads = parse_size(text);
  if (threads > kMaxThreads) throw ValueError(fmt::format("the limit is {}", kMaxThreads));
  return static_cast<int>(threads);
}

int run(Command& command, const ProfileFlags& profile) {
  if (profile.rank && !profile.folder) throw ValueError("--profile-rank goes with --profile");
  if (!profile.folder) return command.run();
  ProfileScope scope(*profile.context, *profile.folder, profile.rank);
  const int status = command.run();
  // Standard output may be carrying the command's own result.
  std::fflush(stdout);
  fmt::print(stderr, "{}\n", scope.finish());
  return status;
}

}  // namespace

int64_t parse_size(std::string_view text) {
  int64_t value = 0;
  if (!read_whole(text, value) || value < 0) {
    throw ValueError(fmt::format("'{}' is not a whole number from 0 to 2^63 - 1", text));
  }
  return value;
}

int parse_integer(std::string_view text) {
  int value = 0;
  if (!read_whole(text, value)) throw ValueError(fmt::format("'{}' is not an integer", text));
  return value;
}

double parse_number(std::string_view text) {
  double value = 0;
  if (!read_whole(text, value)) throw ValueError(fmt::format("'{}' is not a number", text));
  return value;
}

DType parse_float_dtype(std::string_view text) {
  const DType dtype = parse_dtype(text);
  if (dtype != DType::float32 && dtype != DType::bfloat16 && dtype != DType::float16) {
    throw TypeError(fmt::format("choose from fp32, bf16 and fp16, not {}", text));
  }
  return dtype;
}

std::optional<float> read_float(std::string_view text) {
  float value = 0;
  return read_whole(text, value) ? std::optional(value) : std::nullopt;
}

Dims parse_shape(std::string_view text) { return parse_list(text, "x,", parse_size); }
Dims parse_axes(std::string_view text) { return parse_list(text, ",", parse_integer); }

void Flags::describe(const std::string& summary, const std::string& example) {
  app_.description(summary)->footer("Example:\n  " + example);
}

void Flags::add(const std::string& names, const std::string& placeholder, const std::string& help,
                Need need, const std::function<void(const std::string&)>& set) {
  const auto set_or_name_flag = [names, set](const std::string& text) {
    try {
      set(text);
    } catch (const Error& error) {
      throw ValueError(fmt::format("{}: {}", names, error.what()));
    }
  };
  app_.add_option_function<std::string>(names, set_or_name_flag, help)
      ->type_name(placeholder)
      ->required(need == Need::required);
}

void Flags::list(const std::string& names, const std::string& placeholder, const std::string& help,
                 std::vector<std::string>& target) {
  app_.add_option(names, target, help)->type_name(placeholder)->allow_extra_args(false);
}

void Flags::toggle(const std::string& names, const std::string& help, bool& target) {
  app_.add_flag(names, target, help);
}

void Flags::machine(Context& context) {
  value("--threads", "N", "Default: all cores", context.threads, parse_threads);
  value("--isa", "NAME", "Instruction set (see nibblas info). Default: NIBBLAS_ISA, or the fastest",
        context.isa, parse_isa);
}

void Flags::context(Context& context) {
  machine(context);
  profile_.context = &context;
  path("--profile", "A folder for op_summary.csv and a trace that Perfetto opens", profile_.folder);
  value("--profile-rank", "N", "Among the processes that share that folder. Default: MPI's",
        profile_.rank, parse_integer);
}

void Flags::unknown_words(std::vector<std::string>& target) {
  app_.allow_extras()->final_callback([&app = app_, &target] { target = app.remaining(); });
}

int run_command_line(std::span<const NamedCommand> commands, int argc, char** argv) {
  CLI::App app("Block-scaled low-precision tensor operators", "nibblas");
  app.set_version_flag("--version", fmt::format("nibblas {}", version()));
  app.require_subcommand(0, 1);
  app.footer("Example:\n  nibblas bench --m 4096 --n 4096 --k 4096");
  app.get_formatter()->column_width(34);

  std::vector<std::unique_ptr<Command>> made;
  std::vector<ProfileFlags> profiles(commands.size());
  for (size_t i = 0; i < commands.size(); ++i) {
    Flags flags(*app.add_subcommand(commands[i].name), profiles[i]);
    made.emplace_back(commands[i].make())->declare(flags);
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadInput;
  }
  for (size_t i = 0; i < commands.size(); ++i) {
    if (app.got_subcommand(commands[i].name)) return run(*made[i], profiles[i]);
  }
  fmt::print(stderr, "{}", app.help());
  return kBadInput;
}

}  // namespace nibblas::cli
