#include "nibblas/checkpoint.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "io/checkpoint_folder.h"
#include "io/json.h"
#include "io/parsing.h"
#include "io/stored_form.h"

namespace nibblas {
namespace {

namespace fs = std::filesystem;

/// The names of the entries that an index puts in each shard.
using Listing = std::map<std::string, std::set<std::string>>;

/// Returns the shard's tensors.
std::span<const StoredTensor> add_shard(Checkpoint& checkpoint, const fs::path& path) {
  const MappedFile file(path, checkpoint.mapping);
  Safetensors shard = reading(path.string(), [&] { return parse_safetensors(file); });
  checkpoint.shards.push_back({path, std::move(shard.metadata), shard.tensors.size()});
  std::ranges::move(shard.tensors, std::back_inserter(checkpoint.tensors));
  return std::span(checkpoint.tensors).last(shard.tensors.size());
}

Listing parse_index(std::string_view text, Metadata& metadata) {
  const Json index = parse_json(text);
  if (const Json* notes = index.find("metadata")) {
    for (const Json& note : notes->members()) metadata[note.key] = to_json(note);
  }
  Listing listing;
  for (const Json& entry : index.at("weight_map").members()) {
    const std::string& shard = entry.string();
    if (shard.find_first_of({"/\0", 2}) != std::string::npos) {
      fail("the shard {:?} must be a file beside the index", shard);
    }
    listing[shard].insert(entry.key);
  }
  return listing;
}

void add_indexed_shards(Checkpoint& checkpoint, const fs::path& index) {
  checkpoint.index = index;
  const MappedFile file(index);
  Listing listing = reading(index.string(),
                            [&] { return parse_index(as_text(file), checkpoint.index_metadata); });
  for (auto& [shard, missing] : listing) {
    for (const StoredTensor& tensor : add_shard(checkpoint, index.parent_path() / shard)) {
      for (const NamedSpec& entry : entries_for(tensor.name, tensor.spec))
        missing.erase(entry.name);
    }
    if (!missing.empty()) {
      fail<FileError>("{} puts '{}' in {}, which does not hold it", index.string(),
                      *missing.begin(), shard);
    }
  }
}

void add_folder(Checkpoint& checkpoint, const fs::path& folder) {
  const std::vector<fs::path> indexes = files_ending_in(folder, kIndexEnding);
  if (indexes.size() > 1) {
    fail<FileError>("{} holds several indexes: name one, such as {}", folder.string(),
                    indexes.front().string());
  }
  if (!indexes.empty()) return add_indexed_shards(checkpoint, indexes.front());
  for (const fs::path& shard : files_ending_in(folder, kShardEnding)) add_shard(checkpoint, shard);
  if (checkpoint.shards.empty()) fail<FileError>("{} holds no safetensors file", folder.string());
}

void check_shards_differ(const Checkpoint& checkpoint) {
  std::map<std::string_view, const Shard*> holders;
  auto tensor = checkpoint.tensors.begin();
  for (const Shard& shard : checkpoint.shards) {
    for (size_t i = 0; i < shard.tensor_count; ++i, ++tensor) {
      const auto [holder, is_new] = holders.emplace(tensor->name, &shard);
      if (!is_new) {
        fail<FileError>("both {} and {} hold '{}'", holder->second->path.string(),
                        shard.path.string(), tensor->name);
      }
    }
  }
}

}  // namespace

const StoredTensor& Checkpoint::at(std::string_view name) const {
  const auto found = std::ranges::find(tensors, name, &StoredTensor::name);
  if (found != tensors.end()) return *found;
  const auto similar = std::ranges::find_if(
      tensors, [&](const StoredTensor& tensor) { return tensor.name.contains(name); });
  fail("{} has no tensor '{}'{}", path.string(), name,
       similar == tensors.end() ? "" : std::format(", but it has '{}'", similar->name));
}

std::vector<fs::path> Checkpoint::files() const {
  std::vector<fs::path> paths(shards.size());
  std::ranges::transform(shards, paths.begin(), &Shard::path);
  if (!index.empty()) paths.push_back(index);
  return paths;
}

Checkpoint open_checkpoint(const fs::path& path, Mapping mapping) {
  Checkpoint checkpoint;
  checkpoint.path = path;
  checkpoint.mapping = mapping;
  std::error_code unreadable;
  if (fs::is_directory(path, unreadable)) {
    add_folder(checkpoint, path);
  } else if (path.extension() == ".json") {
    add_indexed_shards(checkpoint, path);
  } else {
    add_shard(checkpoint, path);
  }
  check_shards_differ(checkpoint);
  return checkpoint;
}

}  // namespace nibblas
