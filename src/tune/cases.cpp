// mstuner_catlass's descriptions, listing and CSV file, to the letter where scripts read them.

#include "tune/cases.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "core/check.h"
#include "core/sort.h"
#include "io/reports.h"
#include "matmul/tunings/operand_kind.h"

namespace nibblas {
namespace {

using Fields = std::vector<std::pair<std::string, std::string>>;

Fields fields_of(const TuneCase& one, const TuneRequest& request, bool with_tiles) {
  Fields fields = {{"case_id", std::to_string(one.id)},
                   {"task_duration(us)", std::format("{:.3f}", one.microseconds)},
                   {"device_id", std::to_string(request.device)},
                   {"operation", "Gemm"},
                   {"description", one.description}};
  if (with_tiles) {
    fields.insert(fields.end(), {{"l0_tile_shape", one.l0_tile_shape},
                                 {"l1_tile_shape", one.l1_tile_shape},
                                 {"swizzle", one.swizzle}});
  }
  fields.insert(fields.end(), {{"m", std::to_string(request.m)},
                               {"n", std::to_string(request.n)},
                               {"k", std::to_string(request.k)},
                               {"A", one.operands[0]},
                               {"B", one.operands[1]},
                               {"C", one.operands[2]}});
  if (request.group_count) fields.emplace_back("group_count", std::to_string(*request.group_count));
  return fields;
}

std::string table(const std::vector<TuneCase>& cases, const TuneRequest& request) {
  const auto line = [&](const TuneCase& one, bool is_header) {
    std::vector<std::string> cells;
    for (const auto& [key, value] : fields_of(one, request, false))
      cells.push_back(is_header ? key : value);
    return csv_line(cells);
  };
  std::string text = line({}, true);
  for (const TuneCase& one : cases) text += line(one, false);
  return text;
}

std::string in_description(std::string_view operand) {
  const auto [type, layout, more] = split_operand(operand);
  const std::string_view order = layout == "row"      ? "RowMajor"
                                 : layout == "column" ? "ColumnMajor"
                                                      : layout;
  return std::format("{}x{}{}{}", type, order, more.empty() ? "" : "x", more);
}

}  // namespace

TuneRequest checked_request(TuneRequest request) {
  for (const auto& [name, size] : {std::pair('m', request.m), {'n', request.n}, {'k', request.k}}) {
    if (size < 1 || size > INT32_MAX) fail("{} must be 1 to {}, not {}", name, INT32_MAX, size);
  }
  const int64_t groups = request.group_count.value_or(1);
  if (groups < 1 || groups > kMaxGroupCount)
    fail("group_count must be 1 to {}, not {}", kMaxGroupCount, groups);
  const auto is_plain = [](unsigned char c) { return c == '_' || std::isalnum(c) != 0; };
  if (!std::ranges::all_of(request.kernels, is_plain))
    fail("kernels may hold only letters, digits and underscores, not '{}'", request.kernels);
  if (request.kernels.contains("grouped")) request.group_count = request.group_count.value_or(128);
  return request;
}

std::vector<int64_t> random_group_sizes(int64_t count, int64_t rows) {
  std::mt19937_64 random(0);
  std::vector<int64_t> sizes(count, rows);
  std::generate(sizes.begin(), sizes.end() - 1, [&] { return random() % (rows + 1); });
  std::ranges::sort(sizes);
  std::adjacent_difference(sizes.begin(), sizes.end(), sizes.begin());
  return sizes;
}

bool names_ascend_kernel(std::string_view text) {
  // CATLASS numbers its kernels, as in 00_basic_matmul.
  if (text.size() > 3 && text.find_first_not_of("0123456789") == 2 && text[2] == '_' &&
      !text.contains("swizzle"))
    return true;
  return std::ranges::any_of(
      std::array{"catlass", "ascend9", "ascendc", "gemm", "basic", "optimized", "quant", "slice"},
      [&](const char* word) { return text.contains(word); });
}

TuneCase make_case(const CaseShape& shape) {
  const auto sizes = [](const std::array<int64_t, 3>& tile) {
    return std::format("{}x{}x{}", tile[0], tile[1], tile[2]);
  };
  TuneCase one{.l0_tile_shape = sizes(shape.l0),
               .l1_tile_shape = sizes(shape.l1),
               .swizzle = std::format("swizzle{}x{}", shape.swizzle.width, shape.swizzle.direction),
               .operands = shape.operands};
  one.description =
      std::format("{}_{}_{}_{}_{}_{}_{}", shape.kernel, in_description(one.operands[0]),
                  in_description(one.operands[1]), in_description(one.operands[2]),
                  one.l1_tile_shape, one.l0_tile_shape, one.swizzle);
  return one;
}

std::string to_string(const TuneReport& report, const std::filesystem::path& saved) {
  const std::string rule = std::string(32, '=') + '\n';
  std::string text = std::format("[INFO ] {}\n", report.origin);
  for (const TuneCase& one : report.cases) {
    text += rule + '\n';
    for (const auto& [key, value] : fields_of(one, report.request, true)) {
      text += std::format("{:>20} : {}\n", key, value);
    }
    text += '\n';
  }
  std::vector<TuneCase> fastest = report.cases;
  std::erase_if(fastest, [](const TuneCase& one) { return one.microseconds == 0; });
  sort_stably(fastest, &TuneCase::microseconds);
  fastest.resize(std::min<size_t>(fastest.size(), 10));
  text += rule + "Top 10:\n" + table(fastest, report.request);
  if (!saved.empty())
    text += std::format("[INFO ] Save profile data to {} success\n", saved.string());
  for (const std::string& note : report.notes) text += std::format("[INFO ] {}\n", note);
  return text + std::format("[INFO ] {}", report.origin);
}

void write_csv(const TuneReport& report, const std::filesystem::path& path) {
  write_csv(path, table(report.cases, report.request), report.origin);
}

}  // namespace nibblas
