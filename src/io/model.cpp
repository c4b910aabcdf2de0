#include "nibblas/model.h"

#include "io/checkpoint_folder.h"
#include "io/checkpoint_writer.h"
#include "io/conventions.h"
#include "io/model_config.h"

namespace nibblas {
namespace {

namespace fs = std::filesystem;

/// transformers finds an index by one name only, and wants to be told whose tensors these are.
Checkpoint lay_out_model(const fs::path& path, const Checkpoint& like) {
  Checkpoint out = lay_out(path, like);
  if (out.path.empty()) return out;
  if (path.extension() != ".json") out.index = out.path / std::format("model{}", kIndexEnding);
  for (Shard& shard : out.shards) shard.metadata.emplace("format", "pt");
  return out;
}

void write_in_convention(Checkpoint out, std::span<const NamedSpec> tensors,
                         const ModelOptions& options, const Fill& fill) {
  if (out.path.empty() && !(options.source.empty() && options.config.empty())) {
    fail("a config needs a folder, and {} is one file", out.shards.front().path.string());
  }
  std::vector<NamedSpec> entries;
  std::vector<size_t> starts;
  for (Shard& shard : out.shards) {
    const size_t first = entries.size();
    for (const NamedSpec& tensor : tensors.subspan(starts.size(), shard.tensor_count)) {
      starts.push_back(entries.size());
      std::ranges::move(entries_in(options.convention, tensor), std::back_inserter(entries));
    }
    shard.tensor_count = entries.size() - first;
  }
  starts.push_back(entries.size());
  write_laid_out(out, entries, model_files(tensors, options), [&](std::span<const TensorSink> all) {
    std::vector<TensorSink> sinks(tensors.size());
    for (size_t i = 0; i < sinks.size(); ++i) {
      sinks[i] = sink_in(options.convention, tensors[i],
                         all.subspan(starts[i], starts[i + 1] - starts[i]));
    }
    fill(sinks);
  });
}

std::vector<Shard> cut_into_shards(std::span<const StoredTensor> tensors, const Metadata& metadata,
                                   int64_t shard_bytes) {
  if (shard_bytes < 1) fail("a shard must hold at least 1 byte, not {}", shard_bytes);
  std::vector<Shard> shards{{"model.safetensors", metadata}};
  int64_t filled = 0;
  for (const StoredTensor& tensor : tensors) {
    const int64_t bytes = stored_bytes(tensor.spec);
    if (filled > 0 && bytes > shard_bytes - filled) {
      shards.push_back({{}, metadata});
      filled = 0;
    }
    filled += bytes;
    ++shards.back().tensor_count;
  }
  for (size_t i = 0; i < shards.size() && shards.size() > 1; ++i) {
    shards[i].path = std::format("model-{:05}-of-{:05}{}", i + 1, shards.size(), kShardEnding);
  }
  return shards;
}

}  // namespace

void write_model(const fs::path& path, const Checkpoint& like, std::span<const TensorSpec> specs,
                 const ModelOptions& options, const Fill& fill) {
  const Checkpoint out = lay_out_model(path, like);
  check_no_input_is_replaced(out, like);
  write_in_convention(out, named_like(like, specs), options, fill);
}

void save_model(const fs::path& path, std::span<const StoredTensor> tensors,
                const ModelOptions& options, const Metadata& metadata, int64_t shard_bytes,
                const Progress& progress) {
  if (path.empty()) fail("the path is empty");
  Checkpoint like;
  like.tensors.assign(tensors.begin(), tensors.end());
  like.shards = cut_into_shards(tensors, metadata, shard_bytes);
  std::vector<NamedSpec> specs;
  for (const StoredTensor& tensor : tensors) specs.push_back({tensor.name, tensor.spec});
  const auto fill = [&](std::span<const TensorSink> sinks) {
    for (size_t i = 0; i < sinks.size(); ++i) write_tensor(tensors[i], sinks[i], progress);
  };
  write_in_convention(lay_out_model(path, like), specs, options, fill);
}

}  // namespace nibblas
