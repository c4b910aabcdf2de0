#include <algorithm>
#include <cmath>
#include <vector>

#include "core/check.h"
#include "core/float_mode.h"
#include "core/views.h"
#include "formats/traced_call.h"
#include "nibblas/ascend_per_group.h"
#include "nibblas/copy.h"
#include "nibblas/matmul.h"

namespace nibblas::ascend {
namespace {

constexpr int64_t kGroup = 32;
constexpr uint32_t kFactorBits = 0xFFFFE000;
constexpr uint64_t kWordMark = uint64_t{1} << 46;

void check_dtype(const TensorView& view, std::string_view what, DType one, DType other) {
  if (view.dtype == one || view.dtype == other) return;
  fail<TypeError>("{} must be {}{}, not {}", what, name(one),
                  one == other ? "" : std::format(" or {}", name(other)), name(view.dtype));
}

void check_operands(const TensorView& a, const PerGroupWeight& weight, const TensorView& out) {
  using enum DType;
  check_dtype(a, "a", e4m3, e4m3);
  check_dtype(weight.codes, "the codes", e2m1, e2m1);
  check_dtype(weight.scales, "the scales", float16, bfloat16);
  check_dtype(weight.words, "the words", uint64, int64);
  const Dims& shape = weight.codes.shape;
  const bool fits = a.rank() == 2 && shape.size() == 2 && shape[1] == a.shape[1] &&
                    shape[1] % kGroup == 0 &&
                    weight.scales.shape == Dims{shape[0], shape[1] / kGroup} &&
                    weight.words.shape == Dims{shape[0]} && out.shape == Dims{a.shape[0], shape[0]};
  if (fits) return;
  fail(
      "a {}, codes {}, scales {}, words {} and out {} must be [M, K], [N, K], [N, K / 32], [N] and "
      "[M, N]",
      to_string(a.shape), to_string(shape), to_string(weight.scales.shape),
      to_string(weight.words.shape), to_string(out.shape));
}

Tensor copied(const TensorView& x, DType dtype, const Context& context) {
  const Tensor result(dtype, x.shape);
  copy(x, result, context);
  return result;
}

/// Each row times its factor, as a batch of products with K = 1. `rows` and `factors` are
/// contiguous, and have as many elements as `out` and as its rows.
void scale_rows(const TensorView& rows, const TensorView& factors, const MutableTensorView& out,
                const Context& context) {
  const Dims columns{out.shape[0], out.shape[1], 1};
  matmul(TensorView(rows.data, rows.dtype, columns),
         TensorView(factors.data, factors.dtype, {out.shape[0], 1, 1}),
         {out.data, out.dtype, columns, {out.strides[0], out.strides[1], 1}}, {}, context);
}

Tensor scaled_weights(const PerGroupWeight& weight, const Context& context) {
  const Tensor values = copied(weight.codes, DType::bfloat16, context);
  const Tensor products(weight.scales.dtype, values.shape);
  scale_rows(values, copied(weight.scales, products.dtype, context),
             {products.data, products.dtype, {element_count(weight.scales.shape), kGroup}},
             context);
  copy(copied(products, DType::e4m3, context), values, context);
  return values;
}

void add_offsets(const Tensor& offsets, std::vector<uint64_t>& words) {
  const DefaultFloatMode float_mode;
  const auto* offset = static_cast<const float*>(offsets.data);
  for (uint64_t& word : words) {
    if (std::isnan(*offset)) fail("an offset is NaN");
    const int64_t whole = std::lrint(std::clamp(*offset++, -256.0F, 255.0F));
    word |= static_cast<uint64_t>(whole & 0x1FF) << 37;
  }
}

}  // namespace

void to_scale_words(const TensorView& factors, const std::optional<TensorView>& offsets,
                    const MutableTensorView& words, const Context& context) {
  check_dtype(factors, "the factors", DType::float32, DType::float32);
  check_dtype(words, "the words", DType::uint64, DType::int64);
  const Tensor floats = copied(factors, factors.dtype, context);
  const auto* bits = static_cast<const uint32_t*>(floats.data);
  std::vector<uint64_t> packed(bits, bits + element_count(floats.shape));
  for (uint64_t& word : packed) word = (word & kFactorBits) | kWordMark;
  if (offsets) {
    check_dtype(*offsets, "the offsets", DType::float32, DType::float32);
    if (offsets->shape != factors.shape) {
      fail("the offsets have shape {}, and the factors {}", to_string(offsets->shape),
           to_string(factors.shape));
    }
    add_offsets(copied(*offsets, offsets->dtype, context), packed);
  }
  copy({packed.data(), words.dtype, floats.shape}, words, context);
}

void per_group_matmul(const TensorView& a, const PerGroupWeight& weight,
                      const MutableTensorView& out, const Context& caller_context) {
  check_operands(a, weight, out);
  check_output(out, "out");
  const TracedCall call(caller_context, [&] {
    return describe_operation("per_group_matmul",
                              {a, weight.codes, weight.scales, TensorView(out)});
  });
  const Context& context = call.context();
  const Tensor words = copied(weight.words, weight.words.dtype, context);
  const auto* first = static_cast<const uint64_t*>(words.data);
  std::vector<uint32_t> factors(first, first + words.shape[0]);
  for (uint32_t& bits : factors) bits &= kFactorBits;

  const Tensor sums(DType::float32, out.shape.transposed());
  matmul(scaled_weights(weight, context), copied(a, DType::bfloat16, context).transposed(), sums,
         {}, context);
  scale_rows(sums, {factors.data(), DType::float32, words.shape}, out.transposed(), context);
}

}  // namespace nibblas::ascend
