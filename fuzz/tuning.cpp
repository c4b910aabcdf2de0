// An entry of the tuning store is loaded or else skipped with a reason, and never changes a result.

#include <fstream>
#include <iterator>

#include "products.h"

namespace nibblas::fuzz {
namespace {

TuningKey some_key(Choices& choices) {
  TuningKey key = product_key();
  for (int64_t* size : {&key.m, &key.n, &key.k, &key.groups}) *size = choices.usually(*size);
  for (OperandKind* kind : {&key.a, &key.b}) {
    if (!choices.rarely()) continue;
    const BlockSpec spec = choices.block_spec({});
    *kind = {choices.flip() ? std::optional(spec.format) : std::nullopt,
             choices.up_to(DType::float64), choices.up_to(OperandKind::Order::packed), spec.layout};
  }
  key.in_float64 = choices.rarely();
  key.threads = static_cast<int>(choices.usually(key.threads));
  return key;
}

/// The store writes the entry, so that the fuzzer follows its format.
void write_entry(const std::filesystem::path& folder, Choices& choices) {
  constexpr Tiling kPlaceholder{16, 16, 64};
  const std::filesystem::path path = save_tuning(folder, some_key(choices), kPlaceholder);
  std::ifstream file(path);
  std::string text(std::istreambuf_iterator<char>(file), {});
  const std::string old = to_string(kPlaceholder);
  text.replace(text.find(old), old.size(), choices.rarely() ? "default" : tiling_text(choices));
  write_file(path, choices.spoiled(text));
}

}  // namespace
}  // namespace nibblas::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace nibblas;
  fuzz::Choices choices(data, size);
  const std::filesystem::path& folder = fuzz::fresh_folder();
  if (!fuzz::accepts([&] { fuzz::write_entry(folder, choices); })) return 0;
  TuningTable table;
  const size_t skipped = load_tunings(folder, table).size();
  fuzz::require(skipped + table.size() <= 1, "a skipped entry has no effect");
  if (table.size() > 0) fuzz::multiply_with({}, table);
  return 0;
}
