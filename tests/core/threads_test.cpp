// Each operator on operands that are large enough to be shared out, with odd extents so that
// neighbouring shares meet inside bytes and blocks. ThreadSanitizer runs these too.

#include <atomic>
#include <numeric>

#include "support/harness.h"

namespace nibblas::test {
namespace {

class OtherThreads : public TraceSink {
 public:
  void record(const Span& /*span*/) noexcept override {}
  void record_loop(const Span& span) noexcept override {
    // Relaxed, so that it orders nothing that the operator itself leaves unordered.
    if (span.worker > 0) ran.store(true, std::memory_order_relaxed);
  }

  std::atomic<bool> ran = false;
};

/// `fill` must use several threads if it may, and write the bytes that it writes on one.
template <class Output>
void expect_shared(const Output& out, const std::function<void(const Context&)>& fill) {
  const auto bytes_from = [&](const Context& context) {
    const StoredTensor tensor = stored("", out);
    for (const SharedBytes& part : tensor.parts) {
      std::memset(const_cast<uint8_t*>(part.data()), 0xFF, part.size());
    }
    fill(context);
    std::string bytes;
    for (const SharedBytes& part : tensor.parts)
      bytes.append(part.span().begin(), part.span().end());
    return bytes;
  };
  OtherThreads others;
  EXPECT_TRUE(bytes_from({.threads = 4, .trace = &others}) == bytes_from({.threads = 1}));
  EXPECT_TRUE(others.ran);
}

Tensor drawn_values(const Dims& shape, DType dtype = DType::float32) {
  return draw_operand(dtype, shape, 1, Role::a, SampleData::student_t, 0);
}

BlockTensor drawn_blocks(const BlockSpec& spec) {
  return draw_operand(spec, Role::b, SampleData::student_t, 1);
}

TEST(Threads, QuantizeAndDequantize) {
  const Tensor x = drawn_values({515, 1027});
  const Tensor y(DType::bfloat16, x.shape);
  for (const BlockSpec& spec : {BlockSpec{Format::mxfp4, x.shape, 0},
                                BlockSpec{Format::mxfp8, x.shape, 1, ScaleLayout::ascend},
                                BlockSpec{Format::nvfp4, x.shape, 1, ScaleLayout::swizzled},
                                BlockSpec{Format::hif4, x.shape, 1}}) {
    SCOPED_TRACE(to_string(spec));
    const BlockTensor q(spec);
    expect_shared(q, [&](const Context& context) { quantize(x, q, {}, context); });
    expect_shared(y, [&](const Context& context) { dequantize(q, y, context); });
  }
}

TEST(Threads, CastAndPermute) {
  const Tensor x = drawn_values({1027, 2051});
  const Tensor codes(DType::e2m1, x.shape);
  expect_shared(codes, [&](const Context& context) { cast(x, codes, {}, context); });
  for (const Tensor& from : {x, codes}) {
    const Tensor to(from.dtype, from.shape.transposed());
    expect_shared(to, [&](const Context& context) { permute(from, {1, 0}, to, context); });
  }
}

TEST(Threads, ScaleLayouts) {
  const BlockTensor q({Format::mxfp4, {2051, 16384}, 1});
  std::iota(static_cast<uint8_t*>(q.scales),
            static_cast<uint8_t*>(q.scales) + q.spec().scale_bytes(), uint8_t{0});
  const BlockTensor other({Format::mxfp4, q.shape(), 1, ScaleLayout::swizzled});
  expect_shared(other, [&](const Context& context) { convert_scales(q, other, context); });
}

TEST(Threads, GgufAndNz) {
  const BlockTensor q = drawn_blocks({Format::mxfp4, {1027, 4096}, 1});
  const Tensor gguf(DType::uint8, gguf_shape(q.format, q.shape()));
  expect_shared(gguf, [&](const Context& context) { to_gguf(q, gguf, context); });
  expect_shared(q, [&](const Context& context) { from_gguf(gguf, q, context); });
  const Tensor nz(DType::e2m1, nz_shape(DType::e2m1, q.shape()));
  expect_shared(nz, [&](const Context& context) { to_nz(q.codes, nz, context); });
}

TEST(Threads, Products) {
  constexpr int64_t kN = 531, kK = 1056;
  const BlockTensor b = drawn_blocks({Format::mxfp4, {kK, kN}, 0});
  const Prepacked packed = pack(b, {.threads = 4});
  for (const int64_t m : {3, 131}) {
    const Tensor out(DType::float32, {m, kN});
    const BlockTensor exact = drawn_blocks({Format::mxfp4, {m, kK}, 1});
    const BlockTensor bytes = drawn_blocks({Format::mxint8, {m, kK}, 1});
    const Tensor halves = drawn_values({m, kK}, DType::bfloat16);
    for (const Operand& left : {Operand(exact), Operand(bytes), Operand(halves)}) {
      for (const Operand& right : {Operand(b), Operand(packed)}) {
        expect_shared(out, [&](const Context& context) { matmul(left, right, out, {}, context); });
      }
    }
  }
}

}  // namespace
}  // namespace nibblas::test
