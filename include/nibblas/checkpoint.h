// A model's tensors, in one safetensors file or in several (docs/files.md).
#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "nibblas/safetensors.h"

namespace nibblas {

struct Shard {
  std::filesystem::path path;
  Metadata metadata;
  size_t tensor_count = 0;
};

struct Checkpoint {
  std::filesystem::path path;  ///< As it was given.
  Mapping mapping = Mapping::read_only;
  std::vector<StoredTensor> tensors;  ///< Shard after shard.
  std::vector<Shard> shards;
  std::filesystem::path index;  ///< Empty if there is none.
  Metadata index_metadata;      ///< Its values are JSON.

  /// Throws ValueError if there is no such tensor.
  const StoredTensor& at(std::string_view name) const;
  /// The shards and the index.
  std::vector<std::filesystem::path> files() const;
};

/// Maps a safetensors file, the shards that a .json index lists, or those of a folder.
Checkpoint open_checkpoint(const std::filesystem::path& path, Mapping mapping = Mapping::read_only);

/// Writes a checkpoint with the names, shards and metadata of `like`, in which tensor i has
/// specs[i], and `fill` gives it its bytes through sink i. A path that ends in .safetensors gets
/// one file. Any other is a folder, or the .json index in one. No file appears until all are
/// written.
void write_checkpoint(const std::filesystem::path& path, const Checkpoint& like,
                      std::span<const TensorSpec> specs,
                      const std::function<void(std::span<const TensorSink>)>& fill);

}  // namespace nibblas
