#include <random>

#include "support/harness.h"

namespace nibblas::test {
namespace {

using Parts = std::vector<std::vector<uint8_t>>;

Parts bytes_of(const StoredTensor& tensor) {
  Parts parts;
  for (const SharedBytes& part : tensor.parts) {
    parts.emplace_back(part.data(), part.data() + part.size());
  }
  return parts;
}

Parts recoded(const StoredTensor& from, const TensorSpec& to, const RecodeOptions& options = {}) {
  Parts parts;
  TensorSink sink;
  for (const DenseSpec& part : part_specs(to)) {
    sink.emplace_back([&parts, i = parts.size()](int64_t offset, std::span<const uint8_t> bytes) {
      ASSERT_LE(offset + bytes.size(), parts[i].size());
      std::ranges::copy(bytes, parts[i].begin() + offset);
    });
    parts.emplace_back(part.bytes(), 0xAA);
  }
  recode({{{from, to, sink}}}, options, {.threads = 3});
  return parts;
}

/// Magnitudes that differ from piece to piece, so that no piece's largest is the tensor's.
Tensor rising_noise(const Dims& shape) {
  Tensor x(DType::float32, shape);
  std::minstd_rand random(1);
  for (int64_t i = 0, count = element_count(shape); i < count; ++i) {
    static_cast<float*>(x.data)[i] = (static_cast<float>(random() & 255) - 128) * (i + 1);
  }
  return x;
}

BlockTensor quantized(const TensorView& x, const BlockSpec& spec,
                      const QuantizeOptions& options = {}) {
  BlockTensor q(spec);
  quantize(x, q, options);
  return q;
}

using enum Format;
using enum ScaleLayout;

/// Each is larger than a piece, and is cut in another way.
std::vector<BlockSpec> large_specs() {
  return {
      {mxfp4, {300003}, 0},
      {mxfp4, {2, 300001}, 1, ascend},
      {mxfp8, {600, 501}, 0, ascend},
      {mxfp4, {600, 501}, 1, swizzled},
      {mxfp4, {3, 301, 300}, 1, swizzled},
      {mxint8, {2, 600, 501}, 2, ascend_nz},
      {mxfp6_e2m3, {3, 300, 301}, 2, plain, ScaleOrder::k_outer},
      {mxfp4, {3, 301, 300}, 1, ascend, ScaleOrder::k_inner},
      {hif4, {601, 501}, 0, ascend},
      {hif4, {70, 91, 91}, 0},
      {nvfp4, {600, 501}, 1},
      {nvfp4, {600, 501}, 1, plain, {}, GlobalScope::row},
      {nvfp4, {3, 301, 300}, 1, plain, {}, GlobalScope::row},
      {nvfp4, {2, 600, 501}, 2, swizzled, {}, GlobalScope::expert},
      {nvfp4, {5, 300, 301}, 2, plain, {}, GlobalScope::expert},
  };
}

TEST(Recode, PiecesGiveTheBytesOfTheWhole) {
  for (const BlockSpec& spec : large_specs()) {
    SCOPED_TRACE(to_string(spec));
    const Tensor x = rising_noise(spec.shape);
    const BlockTensor q = quantized(x, spec);
    EXPECT_TRUE(recoded(stored("x", x), spec) == bytes_of(stored("q", q)));

    const BlockTensor simple =
        quantized(x, {spec.format, spec.shape, spec.axis, plain, {}, spec.global_scope});
    EXPECT_TRUE(recoded(stored("q", simple), spec) == bytes_of(stored("q", q)));

    const Tensor y(DType::bfloat16, spec.shape);
    dequantize(q, y);
    EXPECT_TRUE(recoded(stored("q", q), DenseSpec{y.dtype, y.shape}) == bytes_of(stored("y", y)));
  }
}

TEST(Recode, PiecesTakeTheirOwnGivenGlobalScalesOrThePresets) {
  const BlockSpec by_row{nvfp4, {600, 501}, 1, plain, {}, GlobalScope::row};
  const Tensor x = rising_noise(by_row.shape);
  const BlockTensor q = quantized(x, by_row);
  EXPECT_TRUE(recoded(stored("x", x), by_row, {.quantize = {.global_scale = q.global_scale}}) ==
              bytes_of(stored("q", q)));

  const BlockSpec whole{nvfp4, by_row.shape};
  const BlockTensor unscaled = quantized(x, whole, {.preset = Preset::ggml});
  EXPECT_TRUE(recoded(stored("x", x), whole, {.quantize = {.preset = Preset::ggml}}) ==
              bytes_of(stored("q", unscaled)));
}

TEST(Recode, AFailingSinkStopsEveryThread) {
  const Tensor x = rising_noise({3000, 1000});
  int calls = 0;
  const PartSink failing = [&](int64_t /*offset*/, std::span<const uint8_t> /*bytes*/) {
    if (++calls == 7) throw FileError("full");
  };
  const RecodeTask task{stored("x", x), BlockSpec{nvfp4, x.shape}, TensorSink(3, failing)};
  EXPECT_ERROR(recode({{task, task}}, {}, {.threads = 4}), FileError, "full");
  EXPECT_EQ(calls, 7);
}

TEST(Safetensors, SavedViewsComeBackAsTheyWere) {
  const TemporaryFolder folder;
  const Tensor x = rising_noise({3, 70, 130});
  for (BlockSpec spec : large_specs()) {
    spec.shape = x.shape;
    spec.axis = spec.scale_order == ScaleOrder::k_outer ? 2 : 1;
    const BlockTensor q = quantized(x, spec);
    save_safetensors(folder / "f", {{stored("q", q), stored("x", x)}}, {{"by", "me"}});
    const Checkpoint file = open_checkpoint(folder / "f");
    EXPECT_EQ(to_string(file.at("q").spec), to_string(spec));
    EXPECT_EQ(bytes_of(file.at("q")), bytes_of(stored("q", q)));
    EXPECT_EQ(bytes_of(file.at("x")), bytes_of(stored("x", x)));
    EXPECT_EQ(file.shards[0].metadata, (Metadata{{"by", "me"}}));
  }
}

TEST(Safetensors, RefusesToSaveWhatCouldNotBeReadBack) {
  const TemporaryFolder folder;
  const Tensor x = rising_noise({4, 64});
  const BlockTensor q = quantized(x, {mxfp4, x.shape});
  const auto save = [&](const std::vector<StoredTensor>& tensors, const Metadata& metadata = {}) {
    save_safetensors(folder / "f", tensors, metadata);
  };
  EXPECT_ERROR(save({stored("a", x), stored("a", q)}), ValueError, "both need the name 'a'");
  EXPECT_ERROR(save({stored("a.codes", x), stored("a", q)}), ValueError, "the name 'a.codes'");
  EXPECT_ERROR(save({stored("__metadata__", x)}), ValueError, "cannot be named");
  EXPECT_ERROR(save({stored("\xFF", x)}), ValueError, "not UTF-8");
  EXPECT_ERROR(save({}, {{"nibblas.version", "9"}}), ValueError, "nibblas's own");
  EXPECT_ERROR(stored("a", x.transposed()), ValueError, "must be contiguous");
  BlockView padded = q;
  padded.scale_strides[0] = 3;
  EXPECT_ERROR(stored("a", padded), ValueError, "scales of 'a' must be contiguous");
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

}  // namespace
}  // namespace nibblas::test
