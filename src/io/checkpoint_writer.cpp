#include "io/checkpoint_writer.h"

#include <set>

#include "io/checkpoint_folder.h"
#include "io/json.h"
#include "io/stored_form.h"

namespace nibblas {
namespace {

namespace fs = std::filesystem;

/// Shards left from another checkpoint would be read as part of this one.
void check_no_strangers(const Checkpoint& out) {
  const std::vector<fs::path> files = out.files();
  const std::set<fs::path> ours(files.begin(), files.end());
  for (const std::string_view ending : {kShardEnding, kIndexEnding}) {
    for (const fs::path& file : files_ending_in(out.path, ending)) {
      if (!ours.contains(file)) {
        fail("the output folder holds {}, which is no part of this checkpoint", file.string());
      }
    }
  }
}

std::string index_text(const Checkpoint& out, std::span<const NamedSpec> tensors) {
  std::map<std::string, std::string> weight_map;
  int64_t total_size = 0;
  auto tensor = tensors.begin();
  for (const Shard& shard : out.shards) {
    for (size_t i = 0; i < shard.tensor_count; ++i, ++tensor) {
      total_size += stored_bytes(tensor->spec);
      for (const NamedSpec& entry : entries_for(tensor->name, tensor->spec)) {
        weight_map[entry.name] = json_string(shard.path.filename().string());
      }
    }
  }
  Metadata metadata = out.index_metadata;
  metadata["total_size"] = std::to_string(total_size);
  return json_object({{"metadata", json_object(metadata)},
                      {"weight_map", json_object(weight_map, "\n    ")}},
                     "\n  ") +
         "\n";
}

}  // namespace

Checkpoint lay_out(const fs::path& path, const Checkpoint& like) {
  Checkpoint out;
  if (path.extension() == kShardEnding) {
    out.shards.push_back({path, {}, like.tensors.size()});
    for (const Shard& shard : like.shards) {
      out.shards.front().metadata.insert(shard.metadata.begin(), shard.metadata.end());
    }
    return out;
  }
  const bool names_index = path.extension() == ".json";
  out.path = !names_index ? path : path.has_parent_path() ? path.parent_path() : ".";
  out.shards = like.shards;
  for (Shard& shard : out.shards) shard.path = out.path / shard.path.filename();
  if (names_index || !like.index.empty()) {
    out.index = out.path / (names_index ? path : like.index).filename();
  }
  out.index_metadata = like.index_metadata;
  return out;
}

std::vector<NamedSpec> named_like(const Checkpoint& like, std::span<const TensorSpec> specs) {
  if (specs.size() != like.tensors.size()) {
    fail("there are {} specs for {} tensors", specs.size(), like.tensors.size());
  }
  std::vector<NamedSpec> tensors(specs.size());
  for (size_t i = 0; i < specs.size(); ++i) tensors[i] = {like.tensors[i].name, specs[i]};
  return tensors;
}

void check_no_input_is_replaced(const Checkpoint& out, const Checkpoint& like) {
  const std::vector<fs::path> inputs = like.files();
  for (const fs::path& file : out.files()) check_not_an_input(file, inputs);
}

void write_laid_out(const Checkpoint& out, std::span<const NamedSpec> tensors,
                    const SideFiles& side_files, const Fill& fill) {
  check_names_differ(tensors);
  std::error_code ignored;
  if (fs::exists(out.path, ignored)) check_no_strangers(out);
  OutputFiles files;
  std::vector<TensorSink> sinks;
  for (const Shard& shard : out.shards) {
    const std::span own = tensors.subspan(sinks.size(), shard.tensor_count);
    std::ranges::move(start_safetensors(files.add(shard.path), own, shard.metadata),
                      std::back_inserter(sinks));
  }
  fill(sinks);
  if (!out.index.empty()) files.add(out.index, index_text(out, tensors));
  for (const auto& [name, text] : side_files) files.add(out.path / name, text);
  files.commit();
}

void write_checkpoint(const fs::path& path, const Checkpoint& like,
                      std::span<const TensorSpec> specs, const Fill& fill) {
  const std::vector<NamedSpec> tensors = named_like(like, specs);
  const Checkpoint out = lay_out(path, like);
  check_no_input_is_replaced(out, like);
  write_laid_out(out, tensors, {}, fill);
}

}  // namespace nibblas
