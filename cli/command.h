// Declares subcommands and their flags. CLI11 does the parsing, in command.cpp alone, because it
// takes many seconds to compile.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "nibblas/context.h"
#include "values.h"

namespace CLI {
class App;
}  // namespace CLI

namespace nibblas::cli {

inline constexpr int kMismatch = 1;
inline constexpr int kBadInput = 2;

enum class Need { optional, required };

struct ProfileFlags {
  Context* context = nullptr;
  std::optional<std::string> folder;
  std::optional<int> rank;
};

class Flags {
 public:
  Flags(CLI::App& app, ProfileFlags& profile) : app_(app), profile_(profile) {}

  void describe(const std::string& summary, const std::string& example);

  /// A flag with a value, or a positional argument if `names` has no dash.
  template <class Target, class Parse>
  void value(const std::string& names, const std::string& placeholder, const std::string& help,
             Target& target, Parse parse, Need need = Need::optional) {
    add(names, placeholder, help, need,
        [&target, parse](const std::string& text) { target = parse(text); });
  }

  template <class Target>
  void path(const std::string& names, const std::string& help, Target& target,
            Need need = Need::optional) {
    value(names, "PATH", help, target, as_typed, need);
  }

  /// A flag that may be given many times.
  void list(const std::string& names, const std::string& placeholder, const std::string& help,
            std::vector<std::string>& target);

  void toggle(const std::string& names, const std::string& help, bool& target);

  /// --threads and --isa.
  void machine(Context& context);

  /// Those, and --profile, which records all that the command runs with `context`.
  void context(Context& context);

  /// Collects the arguments that would otherwise be refused.
  void unknown_words(std::vector<std::string>& target);

 private:
  void add(const std::string& names, const std::string& placeholder, const std::string& help,
           Need need, const std::function<void(const std::string&)>& set);

  CLI::App& app_;
  ProfileFlags& profile_;
};

class Command {
 public:
  virtual ~Command() = default;
  virtual void declare(Flags& flags) = 0;
  /// Returns the exit status.
  virtual int run() = 0;
};

struct NamedCommand {
  const char* name;
  std::unique_ptr<Command> (*make)();
};

int run_command_line(std::span<const NamedCommand> commands, int argc, char** argv);

}  // namespace nibblas::cli
