#include "products.h"

#include <format>
#include <vector>

#include "nibblas/sample.h"

namespace nibblas::fuzz {
namespace {

std::vector<float> product(const std::optional<Tiling>& tiling, TuningTable& table) {
  const TuningKey key = product_key();
  static const SampleOperands operands = draw_operands(
      {Format::mxfp4, {key.m, key.k}, 1}, {Format::mxfp4, {key.k, key.n}, 0}, SampleData::full, 0);
  std::vector<float> out(key.m * key.n);
  matmul(operands.a, operands.b, {out.data(), DType::float32, {key.m, key.n}}, {.tiling = tiling},
         {.threads = key.threads, .tuning = &table});
  return out;
}

}  // namespace

std::string tiling_text(Choices& choices) {
  const auto multiple = [&](int step, int most) {
    return choices.usually(int64_t{step} * choices.between(1, most));
  };
  std::string text = std::format("{}x{}x{}", multiple(16, 4), multiple(16, 4), multiple(64, 4));
  if (choices.flip()) text += std::format("_swizzle{}x{}", multiple(1, 4), choices.usually(0));
  if (choices.flip()) text += std::format("_micro{}", multiple(16, 3));
  return choices.spoiled(text);
}

TuningKey product_key() {
  return {.m = 35, .n = 50, .k = 136, .isa = Context().resolved_isa(), .threads = 1};
}

void multiply_with(const std::optional<Tiling>& tiling, TuningTable& table) {
  TuningTable empty;
  static const std::vector<float> expected = product({}, empty);
  accepts([&] { require(product(tiling, table) == expected, "a tiling changes no result"); });
}

}  // namespace nibblas::fuzz
