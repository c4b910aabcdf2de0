#include "group_flags.h"

#include <cstring>

namespace nibblas::cli {
namespace {

std::vector<int64_t> read_counts(const Location& location, Inputs& inputs) {
  const int64_t count = location.kind == FileKind::raw
                            ? MappedFile(location.path).size() / 8
                            : element_count(shape_of(inputs.open_described(location).spec));
  const SharedBytes bytes =
      inputs.open_part(location, {DType::int64, {count}}, "a list of groups in int64");
  std::vector<int64_t> counts(count);
  if (count > 0) std::memcpy(counts.data(), bytes.data(), bytes.size());
  return counts;
}

}  // namespace

void GroupFlags::declare(Flags& flags) {
  flags.value("--group-sizes", "N,N,...|PATH",
              "How many rows of A go to each matrix of B, [E, K, N]. A file holds int64", sizes_,
              as_typed);
  flags.value("--group-ends", "N,N,...|PATH", "The same as running totals", ends_, as_typed);
}

std::optional<Groups> GroupFlags::open(Inputs& inputs) {
  if (sizes_ && ends_) throw ValueError("give --group-sizes or --group-ends, not both");
  const std::optional<std::string>& text = sizes_ ? sizes_ : ends_;
  if (!text) return {};
  const bool is_list = text->find_first_not_of("0123456789,- ") == std::string::npos;
  values_ = is_list ? parse_counts(*text) : read_counts(parse_location(*text), inputs);
  return Groups{values_, sizes_ ? Groups::Kind::sizes : Groups::Kind::ends};
}

}  // namespace nibblas::cli
