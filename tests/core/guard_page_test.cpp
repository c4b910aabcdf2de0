// Every operator runs twice, with each of its arrays first beginning and then ending at a page that
// faults. The two runs differ in alignment, and must give the same bytes.

#include <numeric>

#include "support/any_operand.h"

namespace nibblas::test {
namespace {

ON_EVERY_ISA(GuardPages);

/// The arrays of one run. Its choices depend on the seed alone.
class Guarded : public Dice {
 public:
  Guarded(uint64_t seed, Edge edge) : Dice(seed), edge_(edge) {}

  /// On both sides of the edges of vectors, blocks and panels.
  int64_t extent() { return among({1, 2, 3, 8, 15, 16, 17, 31, 32, 33, 48, 63, 64, 65, 130, 256}); }
  DType float_type() { return among({DType::float32, DType::bfloat16, DType::float16}); }
  Format format() { return all_formats()[bits() % all_formats().size()]; }

  BlockSpec spec(Format format, const Dims& shape, int axis) {
    BlockSpec result{format, shape, axis};
    if (coin()) result.layout = format == Format::hif4 ? ScaleLayout::ascend : layout();
    if (format == Format::nvfp4 && coin()) result.global_scope = GlobalScope::row;
    return result;
  }

  /// Row-major, or else with its last two axes exchanged in memory.
  MutableTensorView dense(DType dtype, const Dims& shape, bool transposed = false) {
    if (transposed) return dense(dtype, shape.transposed()).transposed();
    return {memory(contiguous_bytes(dtype, shape)), dtype, shape};
  }

  MutableBlockView blocks(const BlockSpec& spec) {
    void* codes = memory(spec.code_bytes());
    void* scales = memory(spec.scale_bytes());
    if (spec.format != Format::nvfp4) return {spec, codes, scales};
    return {spec, codes, scales, dense(DType::float32, spec.global_shape()).data};
  }

  /// A wide spread sends the operators down their slower paths.
  Tensor drawn(const Dims& shape) {
    const Tensor source(DType::float32, shape);
    const int spread = among({0, 0, 6, 60});
    int exponent = 0;
    for (int64_t i = 0; i < element_count(shape); ++i) {
      if (i % 32 == 0) exponent = between(-spread, std::min(spread, 8));
      static_cast<float*>(source.data)[i] = std::ldexp(between(-100, 100) / 64.0F, exponent);
    }
    return source;
  }

  MutableTensorView values(DType dtype, const Dims& shape, bool transposed = false) {
    const MutableTensorView result = dense(dtype, shape, transposed);
    cast(drawn(shape), result);
    return result;
  }

  MutableBlockView quantized(const BlockSpec& spec) {
    const MutableBlockView result = blocks(spec);
    quantize(drawn(spec.shape), result);
    return result;
  }

  /// `k_axis` counts from the back.
  Operand operand(const Kind& kind, const Dims& shape, int k_axis) {
    if (!kind.format) return values(kind.dtype, shape, coin());
    if (coin()) return quantized(spec(*kind.format, shape, k_axis));
    return quantized(spec(*kind.format, shape.transposed(), -3 - k_axis)).transposed();
  }

  std::string bytes() const {
    std::string all;
    for (const auto& [start, size] : arrays_)
      all.append(reinterpret_cast<char*>(start.get()), size);
    return all;
  }

 private:
  ScaleLayout layout() { return among({ScaleLayout::ascend, ScaleLayout::swizzled}); }

  void* memory(int64_t size) {
    return arrays_.emplace_back(guarded_memory(size, edge_), size).first.get();
  }

  Edge edge_;
  std::vector<std::pair<std::shared_ptr<uint8_t>, int64_t>> arrays_;
};

void at_both_edges(int rounds, const std::function<void(Guarded&)>& run) {
  for (int seed = 0; seed < rounds; ++seed) {
    Guarded first(seed, Edge::begin);
    Guarded last(seed, Edge::end);
    run(first);
    run(last);
    ASSERT_TRUE(first.bytes() == last.bytes()) << "seed " << seed;
  }
}

TEST_P(GuardPages, QuantizeAndDequantize) {
  at_both_edges(150, [](Guarded& g) {
    const Dims shape{g.among({1, 2}), g.extent(), g.extent()};
    const MutableBlockView q = g.blocks(g.spec(g.format(), shape, g.between(1, 2)));
    QuantizeOptions options;
    if (scale_dtype(q.format) == DType::e8m0 && g.coin()) options.rounding = Rounding::away;
    quantize(g.values(g.float_type(), shape, g.coin()), q, options, context());
    dequantize(q, g.dense(g.float_type(), shape, g.coin()), context());
  });
}

TEST_P(GuardPages, Casts) {
  at_both_edges(60, [](Guarded& g) {
    using enum DType;
    const Dims shape{g.extent(), g.extent()};
    const DType dtype = g.among({e2m1, e1m2, e2m3, e3m2, e4m3, e5m2, e8m0, hif8, g.float_type()});
    const MutableTensorView codes = g.dense(dtype, shape);
    const CastOptions options{.saturate = storage_bits(dtype) <= 8 && g.coin()};
    cast(g.values(g.float_type(), shape, g.coin()), codes, options, context());
    cast(codes, g.dense(g.float_type(), shape, g.coin()), {}, context());
  });
}

TEST_P(GuardPages, ScaleLayouts) {
  at_both_edges(60, [](Guarded& g) {
    const Dims shape{g.extent(), g.extent()};
    const BlockSpec from = g.spec(g.format(), shape, g.between(0, 1));
    BlockSpec to = g.spec(from.format, shape, from.axis);
    if (scale_dtype(to.format) == DType::e8m0 && g.coin()) to.layout = ScaleLayout::ascend_nz;
    convert_scales(g.quantized(from), g.blocks(to), context());
  });
}

TEST_P(GuardPages, GgufAndNz) {
  at_both_edges(30, [](Guarded& g) {
    const Dims shape{g.extent(), g.among({64, 128, 192})};
    const BlockSpec spec = g.spec(g.among({Format::mxfp4, Format::nvfp4}), shape, 1);
    const MutableTensorView blocks = g.dense(DType::uint8, gguf_shape(spec.format, shape));
    to_gguf(g.quantized(spec), blocks, context());
    from_gguf(blocks, g.blocks(spec), context());

    const DType dtype = g.among({DType::e2m1, DType::e4m3, g.float_type()});
    const Dims matrix{g.extent(), g.extent()};
    const MutableTensorView nz = g.dense(dtype, nz_shape(dtype, matrix));
    to_nz(g.values(dtype, matrix), nz, context());
    from_nz(nz, g.dense(dtype, matrix), context());
  });
}

TEST_P(GuardPages, Permute) {
  at_both_edges(120, [](Guarded& g) {
    Dims shape{g.extent(), g.extent(), g.between(1, 5)};
    std::swap(shape[2], shape[g.between(0, 2)]);
    const Dims axes =
        g.among<Dims>({{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}});
    const DType dtype = g.among({DType::e2m1, DType::e4m3, DType::bfloat16, DType::float32});
    permute(g.values(dtype, shape), axes, g.dense(dtype, permuted_shape(shape, axes)), context());
    const BlockView q = g.quantized(g.spec(g.format(), shape, g.between(1, 2)));
    permute(q, axes, g.blocks(permuted_spec(q, axes)), context());
  });
}

Kind guarded_kind(Guarded& g) {
  return g.among<Kind>({{Format::mxfp4}, {g.format()}, {{}, g.float_type()}});
}

MatmulOptions guarded_epilogue(Guarded& g, const Dims& out, int64_t n) {
  MatmulOptions options;
  if (out.back() != n) options.activation = Activation::swiglu_oai;
  if (g.coin()) options.bias = g.values(g.float_type(), {n});
  if (g.coin()) options.residual = g.values(g.float_type(), out);
  if (g.between(0, 5) == 0) options.accumulate = Accumulate::exact;
  return options;
}

TEST_P(GuardPages, Matmul) {
  at_both_edges(200, [](Guarded& g) {
    const int64_t m = g.coin() ? g.between(1, 9) : g.among({15, 16, 17, 33});
    const int64_t n = g.extent();
    const int64_t k = g.extent();
    const Operand a = g.operand(guarded_kind(g), {m, k}, -1);
    const Operand b = g.operand(guarded_kind(g), {k, n}, -2);
    const Dims out{m, n % 2 == 0 && g.coin() ? n / 2 : n};
    matmul(a, g.between(0, 2) == 0 ? pack(b, context()) : b, g.dense(g.float_type(), out, g.coin()),
           guarded_epilogue(g, out, n), context());
  });
}

TEST_P(GuardPages, BatchesAndGroups) {
  at_both_edges(40, [](Guarded& g) {
    const std::vector<int64_t> sizes{g.between(0, 3), g.between(1, 18), g.between(0, 3)};
    const int64_t m = std::accumulate(sizes.begin(), sizes.end(), int64_t{0});
    const int64_t n = g.among({1, 4, 17, 48});
    const int64_t k = g.extent();
    const Operand a = g.operand(guarded_kind(g), {m, k}, -1);
    const Operand b = g.operand(guarded_kind(g), {3, k, n}, -2);
    matmul(a, b, g.dense(g.float_type(), {3, m, n}), {}, context());
    grouped_matmul(a, b, {sizes}, g.dense(g.float_type(), {m, n}), guarded_epilogue(g, {m, n}, n),
                   context());
  });
}

TEST_P(GuardPages, RecodeAndCompare) {
  at_both_edges(30, [](Guarded& g) {
    const Dims shape{g.extent(), g.extent()};
    const StoredTensor x = stored("x", g.values(g.float_type(), shape));
    const BlockSpec spec = g.spec(g.format(), shape, 1);
    const TensorSink ignored(3, [](int64_t /*offset*/, std::span<const uint8_t> /*bytes*/) {});
    recode({{{x, spec, ignored}}}, {}, context());
    const StoredTensor q = stored("q", g.quantized(spec));
    EXPECT_EQ(compare(q, x, {}, 1, context()).elements, element_count(shape));
  });
}

}  // namespace
}  // namespace nibblas::test
