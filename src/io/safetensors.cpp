#include "nibblas/safetensors.h"

#include <algorithm>
#include <utility>

#include "io/json.h"
#include "io/parsing.h"
#include "io/safetensors_header.h"
#include "io/stored_form.h"

namespace nibblas {
namespace {

void check_version(const Metadata& metadata) {
  const auto found = metadata.find(kVersionKey);
  if (found == metadata.end()) fail("it has nibblas's metadata, but no {}", kVersionKey);
  const int64_t version =
      reading(kVersionKey, [&] { return parse_json(found->second).whole_number(); });
  if (version == 0) fail("there is no version 0 of nibblas's stored form");
  if (version > kFormVersion) {
    fail(
        "it is in version {} of nibblas's stored form, and this release reads up to version {}: "
        "upgrade nibblas",
        version, kFormVersion);
  }
}

/// Takes a described tensor's parts out of the container.
StoredTensor assemble(const std::string& name, std::string_view description, Container& container) {
  StoredTensor tensor{name, parse_description(description), {}};
  for (const NamedSpec& wanted : entries_for(name, tensor.spec)) {
    const auto entry = container.entries.extract(wanted.name);
    if (!entry) fail("its part '{}' is missing", wanted.name);
    const TensorSpec& found = entry.mapped().spec;
    if (!std::holds_alternative<DenseSpec>(found) || to_string(found) != to_string(wanted.spec)) {
      fail("its part '{}' is {}, but {} needs {}", wanted.name, to_string(found),
           to_string(tensor.spec), to_string(wanted.spec));
    }
    tensor.parts.push_back(entry.mapped().parts[kElements]);
  }
  return tensor;
}

Safetensors interpret(Container container) {
  const auto is_reserved = [](const auto& note) { return note.first.starts_with(kReservedPrefix); };
  if (std::ranges::any_of(container.metadata, is_reserved)) check_version(container.metadata);

  Safetensors result;
  for (const auto& note : container.metadata) {
    if (!is_reserved(note)) result.metadata.insert(note);
    if (!note.first.starts_with(kDescriptionPrefix)) continue;
    const std::string name = note.first.substr(kDescriptionPrefix.size());
    result.tensors.push_back(reading(std::format("tensor '{}'", name),
                                     [&] { return assemble(name, note.second, container); }));
  }
  for (auto& [name, entry] : container.entries) result.tensors.push_back(std::move(entry));
  std::ranges::sort(result.tensors, {}, &StoredTensor::name);
  const auto repeated = std::ranges::adjacent_find(result.tensors, {}, &StoredTensor::name);
  if (repeated != result.tensors.end()) fail("two tensors are named '{}'", repeated->name);
  return result;
}

}  // namespace

Safetensors parse_safetensors(const SharedBytes& file) {
  return reading("bad safetensors file", [&] { return interpret(parse_container(file)); });
}

std::vector<TensorSink> start_safetensors(OutputFile& file, std::span<const NamedSpec> tensors,
                                          const Metadata& metadata) {
  check_names_differ(tensors);
  for (const auto& [key, value] : metadata) {
    if (key.starts_with(kReservedPrefix)) fail("the metadata key '{}' is nibblas's own", key);
  }
  Metadata notes = metadata;
  std::vector<NamedSpec> entries;
  std::vector<TensorSink> sinks;
  for (const auto& [name, spec] : tensors) {
    const std::vector<NamedSpec> parts = entries_for(name, spec);
    entries.insert(entries.end(), parts.begin(), parts.end());
    sinks.emplace_back(parts.size());
    if (!needs_description(spec)) continue;
    notes[kVersionKey] = std::to_string(kFormVersion);
    notes[std::string(kDescriptionPrefix) + name] = description_of(spec);
  }

  const std::vector<PartSink> entry_sinks = start_container(file, entries, notes);
  auto next = entry_sinks.begin();
  for (TensorSink& sink : sinks) {
    for (PartSink& part : sink) part = *next++;
  }
  return sinks;
}

void save_safetensors(const std::filesystem::path& path, std::span<const StoredTensor> tensors,
                      const Metadata& metadata) {
  std::vector<NamedSpec> specs;
  for (const StoredTensor& tensor : tensors) specs.push_back({tensor.name, tensor.spec});
  OutputFile file(path);
  const std::vector<TensorSink> sinks = start_safetensors(file, specs, metadata);
  for (size_t i = 0; i < tensors.size(); ++i) write_tensor(tensors[i], sinks[i]);
  file.commit();
}

}  // namespace nibblas
