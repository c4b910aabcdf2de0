// The files that the tuner, the profiler and the Ascend model write.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "io/text_file.h"

namespace nibblas {

/// "measured on CPU".
std::string measured_origin();

/// One line. Cells are quoted as needed, and none can be taken for a spreadsheet's formula.
std::string csv_line(std::span<const std::string> cells);

/// Also writes NAME.meta.json beside NAME.csv. `origin` starts "measured on" or "predicted for".
void write_csv(const std::filesystem::path& path, std::string_view text, std::string_view origin);

/// Chrome's trace format, which Perfetto opens. Each event has a line to itself.
class TraceFile {
 public:
  explicit TraceFile(std::string_view origin);

  void name_process(int process, std::string_view name);
  void name_lane(int process, int lane, std::string_view name);
  /// `arguments` is a JSON object, or empty.
  void add(int process, int lane, std::string_view name, double begin_us, double end_us,
           std::string_view arguments = {});
  /// Adds the events of another TraceFile's finished text.
  void merge(std::string_view other);

  std::string finish() const { return text_ + "\n]}\n"; }

 private:
  void append(std::string_view event);

  std::string text_;
};

}  // namespace nibblas
