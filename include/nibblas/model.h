// Checkpoints as other libraries write and load them (docs/checkpoints.md).
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "nibblas/checkpoint.h"

namespace nibblas {

/// Whose names and shapes the parts of a block tensor get.
enum class Convention : uint8_t { nibblas, gpt_oss, compressed_tensors };

std::string_view name(Convention convention);
Convention parse_convention(std::string_view text);

/// Joins the entries that gpt-oss, compressed-tensors and ModelOpt keep for a weight into one block
/// tensor, which shares their codes and scales. Throws FileError if a part is missing or misfits.
Checkpoint join_parts(Checkpoint checkpoint);

/// The entry of that name, or else the block tensor that join_parts gives the name.
StoredTensor find_tensor(const Checkpoint& checkpoint, std::string_view name);

struct ModelOptions {
  Convention convention = Convention::nibblas;
  /// A model's folder, whose config.json, tokenizer and generation settings go to the new one.
  std::filesystem::path source = {};
  /// The text of config.json, instead of the source's. Either gets a new quantization_config.
  std::string config = {};
};

/// As write_checkpoint, in a convention. A folder gets the index that transformers looks for.
void write_model(const std::filesystem::path& path, const Checkpoint& like,
                 std::span<const TensorSpec> specs, const ModelOptions& options,
                 const std::function<void(std::span<const TensorSink>)>& fill);

inline constexpr int64_t kDefaultShardBytes = 5'000'000'000;

/// Writes a .safetensors file, or else a folder. A shard is larger than `shard_bytes` only if it
/// holds one tensor.
void save_model(const std::filesystem::path& path, std::span<const StoredTensor> tensors,
                const ModelOptions& options = {}, const Metadata& metadata = {},
                int64_t shard_bytes = kDefaultShardBytes, const Progress& progress = {});

}  // namespace nibblas
