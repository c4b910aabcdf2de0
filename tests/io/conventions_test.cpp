#include <fstream>

#include "support/harness.h"

namespace nibblas::test {
namespace {

/// Each byte of the codes is 0x21, the values 0.5 and 1, and each block scale is 1.
BlockTensor ones_and_halves(Format format, const Dims& shape) {
  BlockTensor q({format, shape});
  std::memset(q.codes.data, 0x21, q.spec().code_bytes());
  std::memset(q.scales, format == Format::nvfp4 ? 0x38 : 127, q.spec().scale_bytes());
  if (format == Format::nvfp4) *static_cast<float*>(q.global_scale.data) = 4;
  return q;
}

std::vector<std::string> listing(const Checkpoint& checkpoint) {
  std::vector<std::string> lines(checkpoint.tensors.size());
  std::ranges::transform(checkpoint.tensors, lines.begin(), [](const StoredTensor& tensor) {
    return tensor.name + " " + to_string(tensor.spec);
  });
  return lines;
}

TEST(Conventions, CompressedTensorsKeepsTheReciprocal) {
  const TemporaryFolder folder;
  const BlockTensor q = ones_and_halves(Format::nvfp4, {3, 32});
  save_model(folder / "out", {{stored("a.weight", q), stored("b.weight", q)}},
             {.convention = Convention::compressed_tensors, .config = "{}"}, {}, 1);
  const Checkpoint entries = open_checkpoint(folder / "out");
  EXPECT_THAT(listing(entries), testing::IsSupersetOf({"b.weight_global_scale float32 [1]",
                                                       "b.weight_packed uint8 [3, 16]",
                                                       "b.weight_scale e4m3 [3, 2]"}));
  EXPECT_EQ(*static_cast<const float*>(entries.at("b.weight_global_scale").dense().data), 0.25F);

  const Checkpoint model = join_parts(entries);
  ASSERT_EQ(model.shards.size(), 2);
  EXPECT_EQ(model.shards[1].tensor_count, 1);
  float values[3][32];
  dequantize(model.at("b.weight").blocks(), {values, DType::float32, {3, 32}});
  EXPECT_EQ(values[2][30], 2);
  EXPECT_EQ(values[2][31], 4);
}

TEST(Conventions, GptOssPartsAreJoinedInPlace) {
  const TemporaryFolder folder;
  const BlockTensor q = ones_and_halves(Format::mxfp4, {2, 3, 64});
  save_model(folder / "f.safetensors", {{stored("down_proj", q)}}, {Convention::gpt_oss});
  Checkpoint entries = open_checkpoint(folder / "f.safetensors");
  EXPECT_THAT(listing(entries), testing::ElementsAre("down_proj_blocks uint8 [2, 3, 2, 16]",
                                                     "down_proj_scales uint8 [2, 3, 2]"));
  const StoredTensor joined = find_tensor(entries, "down_proj");
  EXPECT_EQ(to_string(joined.spec), to_string(q.spec()));
  EXPECT_EQ(joined.blocks().codes.data, entries.tensors[0].dense().data);

  entries.tensors[1].name = "other";
  EXPECT_ERROR(join_parts(entries), FileError, "'down_proj_scales' is missing");
}

TEST(Conventions, AConfigThatCannotBeReadLeavesNoFolder) {
  const TemporaryFolder folder;
  const BlockTensor q = ones_and_halves(Format::mxfp4, {3, 32});
  std::ofstream(folder / "config.json") << "[]";
  EXPECT_ERROR(save_model(folder / "out", {{stored("w", q)}}, {.source = folder.path()}), FileError,
               "config.json: the JSON must be an object");
  EXPECT_FALSE(std::filesystem::exists(folder / "out"));
}

}  // namespace
}  // namespace nibblas::test
