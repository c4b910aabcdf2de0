#include "support/operands.h"

#include <mutex>

namespace nibblas::test {

Matrix Random::matrix(Element element, int64_t rows, int64_t depth, int low, int high) {
  Matrix result(element, rows, depth);
  uint64_t nibbles = 0;
  for (size_t i = 0; i < result.codes.size(); ++i, nibbles >>= 4) {
    if (i % 16 == 0) nibbles = bits();
    result.codes[i] = nibbles & 15;
  }
  for (uint8_t& scale : result.scales) scale = between(low, high);
  return result;
}

Matrix constant_matrix(Element element, int64_t rows, int64_t depth, uint8_t code, uint8_t scale) {
  Matrix result(element, rows, depth);
  std::ranges::fill(result.codes, code);
  std::ranges::fill(result.scales, scale);
  return result;
}

Stored::Stored(const Matrix& matrix, const Storage& storage) {
  const bool k_inner = storage.k_inner;
  const Dims shape = k_inner ? Dims{matrix.rows, matrix.depth} : Dims{matrix.depth, matrix.rows};
  const int64_t pitch = (shape[1] + 1) / 2 + storage.padding;
  codes_ = guarded_memory(shape[0] * pitch);
  for (int64_t i = 0; i < shape[0]; ++i) {
    for (int64_t j = 0; j < shape[1]; ++j) {
      const uint8_t code = k_inner ? matrix.code(i, j) : matrix.code(j, i);
      codes_.get()[i * pitch + j / 2] ^= (15 ^ code) << j % 2 * 4;
    }
  }

  const int64_t group = storage.layout == ScaleLayout::ascend ? 2 : 1;
  const int64_t groups = (matrix.blocks + group - 1) / group;
  const bool inner = storage.scales_k_inner;
  const int64_t scale_pitch = (inner ? groups : matrix.rows) * group + storage.padding;
  const int64_t row_step = inner ? scale_pitch : group;
  const int64_t group_step = inner ? group : scale_pitch;
  scales_ = guarded_memory((inner ? matrix.rows : groups) * scale_pitch);
  for (int64_t row = 0; row < matrix.rows; ++row) {
    for (int64_t block = 0; block < matrix.blocks; ++block) {
      scales_.get()[row * row_step + block / group * group_step + block % group] =
          matrix.scale(row, block);
    }
  }

  const Format format = matrix.element == Element::e2m1 ? Format::mxfp4 : Format::mxfp4_e1m2;
  const ScaleOrder order = inner == k_inner ? ScaleOrder::follow
                           : inner          ? ScaleOrder::k_inner
                                            : ScaleOrder::k_outer;
  view_ = {{format, shape, k_inner ? -1 : 0, storage.layout, order}, codes_.get(), scales_.get()};
  if (storage.padding > 0) {
    view_.codes.strides[0] = 2 * pitch;
    view_.scale_strides = k_inner ? Dims{row_step, group_step} : Dims{group_step, row_step};
  }
}

testing::AssertionResult same_bits(const TensorView& actual, std::span<const float> expected) {
  if (element_count(actual.shape) != std::ssize(expected))
    return testing::AssertionFailure() << "sizes differ";
  const int bytes = storage_bits(actual.dtype) / 8;
  const auto bits_of = actual.dtype == DType::float32    ? reference::float32_bits
                       : actual.dtype == DType::bfloat16 ? reference::bfloat16_bits
                                                         : reference::float16_bits;
  for (int64_t index = 0; index < std::ssize(expected); ++index) {
    const int64_t i = index / actual.shape[1];
    const int64_t j = index % actual.shape[1];
    uint32_t bits = 0;
    const int64_t offset = i * actual.strides[0] + j * actual.strides[1];
    std::memcpy(&bits, static_cast<const uint8_t*>(actual.data) + offset * bytes, bytes);
    if (bits != bits_of(expected[index])) {
      return testing::AssertionFailure()
             << (testing::Message()
                 << "at [" << i << ", " << j << "]: expected " << expected[index] << std::hex
                 << ", bits " << bits_of(expected[index]) << ", got bits " << bits);
    }
  }
  return testing::AssertionSuccess();
}

Tensor multiply(const Operand& a, const Operand& b, const Context& context,
                const MatmulOptions& options) {
  Tensor out(DType::float32, matmul_shape(shape_of(a), shape_of(b), options.activation));
  std::memset(out.data, 0xFF, out.bytes());
  matmul(a, b, out, options, context);
  return out;
}

Tensor multiply(const Matrix& a, const Matrix& b, const Context& context,
                const MatmulOptions& options) {
  return multiply(Stored(a).as_a(), Stored(b).as_b(), context, options);
}

testing::AssertionResult matches_reference(const Matrix& a, const Matrix& b, const Context& context,
                                           const MatmulOptions& options) {
  return same_bits(multiply(a, b, context, options), reference::product(a, b));
}

std::set<std::string> tiers_used(const Matrix& a, const Matrix& b, Context context,
                                 const MatmulOptions& options) {
  struct Tiers : TraceSink {
    void record(const Span& span) noexcept override {
      const std::scoped_lock lock(mutex);
      if (span.stage == Stage::multiply) names.emplace(span.method);
    }
    std::mutex mutex;
    std::set<std::string> names;
  } tiers;
  context.trace = &tiers;
  multiply(a, b, context, options);
  return tiers.names;
}

}  // namespace nibblas::test
