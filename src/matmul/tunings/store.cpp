// The tuning store: FOLDER/CPU/KEY.json. One file to a key, put in place by a rename, needs no
// lock and loses nothing to another tuner. docs/files.md gives the format.

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "core/check.h"
#include "io/json.h"
#include "io/reports.h"
#include "nibblas/context.h"
#include "nibblas/tuning_table.h"

namespace nibblas {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kFormatVersion = 1;
constexpr uintmax_t kMaxEntryBytes = 4096;

std::string file_name(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char c) { return c != '_' && std::isalnum(c) == 0; }, '-');
  return text;
}

void load_entry(const fs::path& path, const std::string& cpu, TuningTable& table) {
  std::error_code error;
  if (fs::file_size(path, error) > kMaxEntryBytes)
    fail("it is not a file of at most {} bytes", kMaxEntryBytes);
  const Json entry = parse_json(read_text(path));
  const auto number = [&](std::string_view name) { return entry.at(name).whole_number(); };
  const auto text = [&](std::string_view name) { return entry.at(name).string(); };
  if (number("nibblas_tuning") != kFormatVersion)
    fail("its format is version {}, not {}", number("nibblas_tuning"), kFormatVersion);
  if (text("cpu") != cpu) fail("it was measured on {}", text("cpu"));
  if (number("threads") > kMaxThreads) fail("it is for {} threads", number("threads"));
  table.set(
      {number("m"), number("n"), number("k"), number("groups"), parse_operand_kind(text("a")),
       parse_operand_kind(text("b")), number("in_float64") != 0, parse_isa(text("isa")),
       static_cast<int>(number("threads"))},
      text("tiling") == "default" ? std::nullopt : std::optional(parse_tiling(text("tiling"))));
}

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace

fs::path tuning_folder() {
  if (const auto own = variable("NIBBLAS_TUNING_DIR"); !own.empty()) return own == "off" ? "" : own;
  if (const auto cache = variable("XDG_CACHE_HOME"); cache.starts_with('/'))
    return fs::path(cache) / "nibblas/tuning";
  const std::string_view home = variable("HOME");
  return home.empty() ? fs::path() : fs::path(home) / ".cache/nibblas/tuning";
}

fs::path save_tuning(const fs::path& folder, const TuningKey& key,
                     const std::optional<Tiling>& tiling) {
  if (folder.empty()) fail("the tuning store has no folder");
  if (tiling) check_tiling(*tiling);
  const std::string cpu = cpu_name();
  const std::string stem =
      std::format("{}x{}x{}_g{}_{}_{}_{}{}_t{}", key.m, key.n, key.k, key.groups, to_string(key.a),
                  to_string(key.b), name(key.isa), key.in_float64 ? "_float64" : "", key.threads);
  const fs::path path = folder / file_name(cpu) / (file_name(stem) + ".json");
  using std::to_string;
  write_text(path, json_object({{"nibblas_tuning", to_string(kFormatVersion)},
                                {"cpu", json_string(cpu)},
                                {"isa", json_string(name(key.isa))},
                                {"threads", to_string(key.threads)},
                                {"m", to_string(key.m)},
                                {"n", to_string(key.n)},
                                {"k", to_string(key.k)},
                                {"groups", to_string(key.groups)},
                                {"a", json_string(to_string(key.a))},
                                {"b", json_string(to_string(key.b))},
                                {"in_float64", key.in_float64 ? "1" : "0"},
                                {"tiling", json_string(tiling ? to_string(*tiling) : "default")}}) +
                       '\n');
  return path;
}

std::vector<std::string> load_tunings(const fs::path& folder, TuningTable& table) {
  std::error_code error;
  if (folder.empty() || !fs::is_directory(folder, error)) return {};
  const std::string cpu = cpu_name();
  std::vector<std::string> skipped;
  const auto skip = [&](const fs::path& path, std::string_view why) {
    skipped.push_back(std::format("skipped the tuning entry {:?}: {:?}", path.string(), why));
  };
  const fs::path own = folder / file_name(cpu);
  for (fs::directory_iterator entry(own, error), end; !error && entry != end;
       entry.increment(error)) {
    if (entry->path().extension() != ".json") continue;
    try {
      load_entry(entry->path(), cpu, table);
    } catch (const Error& problem) {
      skip(entry->path(), problem.what());
    }
  }
  if (error && error != std::errc::no_such_file_or_directory) skip(own, error.message());
  return skipped;
}

TuningTable& stored_tunings() {
  // Never destroyed, since other threads may still multiply while the process exits.
  static TuningTable* const table = [] {
    auto* loaded = new TuningTable;
    for (const std::string& line : load_tunings(tuning_folder(), *loaded)) {
      std::fprintf(stderr, "nibblas: %s\n", line.c_str());
    }
    return loaded;
  }();
  return *table;
}

}  // namespace nibblas
