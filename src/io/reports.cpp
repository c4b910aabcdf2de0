#include "io/reports.h"

#include <cmath>

#include "core/check.h"
#include "io/json.h"
#include "nibblas/file.h"
#include "nibblas/machine.h"

namespace nibblas {
namespace {

// Perfetto takes id 0 for the idle task, and thread ids as unique across processes.
int64_t process_id(int process) { return int64_t{process} + 1; }
int64_t thread_id(int process, int lane) { return process_id(process) * 10'000 + lane; }

}  // namespace

std::string measured_origin() { return "measured on " + cpu_name(); }

std::string csv_line(std::span<const std::string> cells) {
  std::string line;
  for (const std::string& cell : cells) {
    if (&cell != cells.data()) line += ',';
    const bool is_quoted = cell.find_first_of(",\"\r\n") != std::string::npos;
    if (is_quoted) line += '"';
    if (cell.find_first_of("=+-@\t\r") == 0) line += '\'';
    for (const char c : cell) line.append(c == '"' ? 2 : 1, c);
    if (is_quoted) line += '"';
  }
  return line + '\n';
}

void write_csv(const std::filesystem::path& path, std::string_view text, std::string_view origin) {
  // The label goes first, so that the figures never stand without it.
  const std::string meta = json_object({{"origin", json_string(origin)},
                                        {"kind", json_string(origin.substr(0, origin.find(' ')))},
                                        {"nibblas", json_string(version())}});
  OutputFiles files;
  files.add(std::filesystem::path(path).replace_extension(".meta.json"), meta + '\n');
  files.add(path, text);
  files.commit();
}

TraceFile::TraceFile(std::string_view origin)
    : text_(std::format(R"({{"otherData":{{"origin":{}}},"traceEvents":[)", json_string(origin))) {}

void TraceFile::name_process(int process, std::string_view name) {
  append(std::format(R"({{"ph":"M","pid":{},"name":"process_name","args":{{"name":{}}}}})",
                     process_id(process), json_string(name)));
}

void TraceFile::name_lane(int process, int lane, std::string_view name) {
  append(std::format(R"({{"ph":"M","pid":{},"tid":{},"name":"thread_name","args":{{"name":{}}}}})",
                     process_id(process), thread_id(process, lane), json_string(name)));
}

void TraceFile::add(int process, int lane, std::string_view name, double begin_us, double end_us,
                    std::string_view arguments) {
  // Both ends are rounded, so that events that touch never overlap.
  const double begin = std::round(begin_us * 1000) / 1000;
  const double end = std::round(end_us * 1000) / 1000;
  append(std::format(R"({{"ph":"X","pid":{},"tid":{},"name":{},"ts":{:.3f},"dur":{:.3f}{}{}}})",
                     process_id(process), thread_id(process, lane), json_string(name), begin,
                     end - begin, arguments.empty() ? "" : R"(,"args":)", arguments));
}

void TraceFile::merge(std::string_view other) {
  const size_t begin = other.find("\n{");
  const size_t end = other.rfind("\n]}");
  if (begin < end && end != std::string_view::npos)
    append(other.substr(begin + 1, end - begin - 1));
}

void TraceFile::append(std::string_view event) {
  text_.append(text_.back() == '[' ? "\n" : ",\n").append(event);
}

}  // namespace nibblas
