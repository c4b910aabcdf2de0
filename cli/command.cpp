#include "command.h"

#include <CLI/CLI.hpp>
#include <format>
#include <print>
#include <vector>

#include "nibblas/error.h"
#include "nibblas/profile.h"

namespace nibblas::cli {
namespace {

int parse_threads(std::string_view text) {
  const int64_t threads = parse_size(text);
  if (threads > kMaxThreads) throw ValueError(std::format("the limit is {}", kMaxThreads));
  return static_cast<int>(threads);
}

int run(Command& command, const ProfileFlags& profile) {
  if (profile.rank && !profile.folder) throw ValueError("--profile-rank goes with --profile");
  if (!profile.folder) return command.run();
  ProfileScope scope(*profile.context, *profile.folder, profile.rank);
  const int status = command.run();
  // Standard output may be carrying the command's own result.
  std::fflush(stdout);
  std::println(stderr, "{}", scope.finish());
  return status;
}

}  // namespace

void Flags::describe(const std::string& summary, const std::string& example) {
  app_.description(summary)->footer("Example:\n  " + example);
}

void Flags::add(const std::string& names, const std::string& placeholder, const std::string& help,
                Need need, const std::function<void(const std::string&)>& set) {
  const auto set_or_name_flag = [names, set](const std::string& text) {
    try {
      set(text);
    } catch (const Error& error) {
      throw ValueError(std::format("{}: {}", names, error.what()));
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
  app.set_version_flag("--version", std::format("nibblas {}", version()));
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
  std::print(stderr, "{}", app.help());
  return kBadInput;
}

}  // namespace nibblas::cli
