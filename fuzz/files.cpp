#include "files.h"

#include <algorithm>
#include <vector>

#include "nibblas/recode.h"
#include "nibblas/recode_plan.h"

namespace nibblas::fuzz {
namespace {

RecodePlan some_plan(std::span<const StoredTensor> tensors, Choices& choices) {
  const BlockSpec target = choices.block_spec({});
  switch (choices.between(0, 3)) {
    case 0: return plan_dequantize(tensors, choices.up_to(DType::float16));
    case 1: return plan_quantize(tensors, target);
    case 2: return plan_quantize(tensors, DenseSpec{choices.up_to(DType::complex128), {}});
    default: return plan_layout(tensors, target.layout, target.scale_order);
  }
}

void recode_to(const StoredTensor& tensor, const TensorSpec& spec, const Context& context) {
  TensorSink sink;
  for (const DenseSpec& part : part_specs(spec)) {
    sink.emplace_back([size = part.bytes()](int64_t offset, std::span<const uint8_t> bytes) {
      require(offset >= 0 && offset + std::ssize(bytes) <= size, "a piece lies within its part");
    });
  }
  recode({{{tensor, spec, sink}}}, {}, context);
}

}  // namespace

SharedBytes exact_copy(std::string_view bytes) {
  const auto copy = std::make_shared<std::vector<uint8_t>>(bytes.begin(), bytes.end());
  return {*copy, copy};
}

void require_same(const StoredTensor& a, const StoredTensor& b) {
  require(a.name == b.name && to_string(a.spec) == to_string(b.spec), "it keeps its description");
  const auto same = [](const SharedBytes& x, const SharedBytes& y) {
    return std::ranges::equal(x.span(), y.span());
  };
  require(std::ranges::equal(a.parts, b.parts, same), "it keeps its bytes");
}

void use(const StoredTensor& tensor, Choices& choices) {
  require(std::ranges::equal(tensor.parts, part_specs(tensor.spec), {}, &SharedBytes::size,
                             &DenseSpec::bytes),
          "each part has the size that the description gives");
  const Context context{.threads = 1};
  if (has_float_values(tensor.spec)) accepts([&] { summarize(tensor, context); });
  require(compare(tensor, tensor, {}, 1, context).passed, "a tensor equals itself");
  accepts([&] { recode_to(tensor, some_plan({&tensor, 1}, choices).front().to, context); });
}

}  // namespace nibblas::fuzz
