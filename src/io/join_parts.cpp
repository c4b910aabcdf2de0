// Finds other producers' block tensors among a checkpoint's entries, by name, dtype and shape.
#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "io/namings.h"
#include "io/parsing.h"
#include "io/stored_form.h"

namespace nibblas {
namespace {

/// The tensor of which `entry` would be this part.
std::optional<std::string_view> owner(const Naming& naming, std::string_view entry, Part part) {
  if (!entry.ends_with(naming.suffixes[part])) return {};
  entry.remove_suffix(naming.suffixes[part].size());
  return entry.ends_with(naming.ending) ? std::optional(entry) : std::nullopt;
}

bool could_be_scales(const StoredTensor* entry) {
  return entry != nullptr && is_dense_of(entry->spec, {DType::uint8, DType::e8m0, DType::e4m3});
}

BlockSpec spec_from_codes(const Naming& naming, const StoredTensor& codes) {
  Dims shape = as_bytes(std::get<DenseSpec>(codes.spec)).shape;
  int64_t bytes = shape.back();
  if (naming.splits_blocks() && shape.size() > 1) {
    shape = shape.without(shape.size() - 1);
    bytes *= shape.back();
  }
  shape.back() = 2 * bytes;
  return {naming.format, shape, shape.size() - 1};
}

GlobalScope scope_of(const StoredTensor& global, BlockSpec spec) {
  const Dims& shape = shape_of(global.spec);
  for (const GlobalScope scope : {GlobalScope::tensor, GlobalScope::expert, GlobalScope::row}) {
    if (scope == GlobalScope::expert && spec.shape.size() < 3) continue;
    spec.global_scope = scope;
    const Dims wanted = spec.global_shape();
    const bool leads =
        shape.size() <= wanted.size() && std::equal(shape.begin(), shape.end(), wanted.begin());
    if (element_count(shape) == element_count(wanted) && (leads || scope == GlobalScope::tensor) &&
        is_dense_of(global.spec, {DType::float32})) {
      return scope;
    }
  }
  fail(
      "'{}' is {}, but a weight of shape {} needs one float32 for the tensor, each expert or each "
      "row",
      global.name, to_string(global.spec), to_string(spec.shape));
}

class Joiner {
 public:
  explicit Joiner(std::span<const StoredTensor> entries) {
    for (const StoredTensor& entry : entries) entries_[entry.name] = &entry;
  }

  /// The block tensor whose codes these are, or else the entry itself.
  StoredTensor join(const StoredTensor& codes) {
    if (!is_dense_of(codes.spec, {DType::uint8, DType::e2m1})) return codes;
    const Naming* misfit = nullptr;
    for (const Naming& naming : kNamings) {
      const auto name = owner(naming, codes.name, kElements);
      if (!name || !is_meant(naming, *name, codes)) continue;
      const StoredTensor& scales = part(naming, *name, kScales);
      const BlockSpec spec = spec_from_codes(naming, codes);
      if (is_dense_of(scales.spec, {DType::uint8, scale_dtype(spec.format)}) &&
          shape_of(scales.spec) == spec.scale_shape()) {
        return assemble(naming, {std::string(*name), spec, {codes.parts[0], scales.parts[0]}});
      }
      misfit = &naming;
    }
    if (misfit == nullptr) return codes;
    const StoredTensor& scales = part(*misfit, *owner(*misfit, codes.name, kElements), kScales);
    fail("'{}' is {} and '{}' is {}, which fit no 4-bit format of {}", codes.name,
         to_string(codes.spec), scales.name, to_string(scales.spec), misfit->producer);
  }

  bool is_taken(const StoredTensor& entry) const { return taken_.contains(entry.name); }

  /// Only names that are a producer's beyond doubt count: anyone may call an array "x_scales".
  void check_not_orphaned(const StoredTensor& entry) const {
    if (!could_be_scales(&entry)) return;
    const Naming* likeliest = nullptr;
    for (const Naming& naming : kNamings) {
      const auto name = owner(naming, entry.name, kScales);
      if (!name || naming.ending.empty() || find(*name) != nullptr) continue;
      if (likeliest == nullptr || find(naming.entry(*name, kGlobalScale)) != nullptr) {
        likeliest = &naming;
      }
    }
    if (likeliest != nullptr) part(*likeliest, *owner(*likeliest, entry.name, kScales), kElements);
  }

 private:
  const StoredTensor* find(std::string_view name) const {
    const auto found = entries_.find(name);
    return found != entries_.end() ? found->second : nullptr;
  }

  const StoredTensor& part(const Naming& naming, std::string_view tensor, Part which) const {
    constexpr const char* kWords[] = {"codes", "block scales", "global scale"};
    const std::string name = naming.entry(tensor, which);
    const StoredTensor* found = find(name);
    if (found == nullptr) {
      fail(
          "'{}' is missing: it holds the {} of '{}', which is named as {} does. If this is one "
          "shard of several, open their folder",
          name, kWords[which], tensor, naming.producer);
    }
    return *found;
  }

  /// Whether more than the ending of a name says that these bytes are codes.
  bool is_meant(const Naming& naming, std::string_view name, const StoredTensor& codes) const {
    if (could_be_scales(find(naming.entry(name, kScales)))) return true;
    const Dims& shape = shape_of(codes.spec);
    if (naming.splits_blocks()) return shape.size() > 1 && shape.back() == 16;
    return !naming.suffixes[kElements].empty() || find(naming.entry(name, kGlobalScale)) != nullptr;
  }

  StoredTensor assemble(const Naming& naming, StoredTensor tensor) {
    if (!naming.suffixes[kElements].empty() && find(tensor.name) != nullptr) {
      fail("both '{}' and its packed form, '{}', are present", tensor.name,
           naming.entry(tensor.name, kElements));
    }
    taken_.insert(naming.entry(tensor.name, kScales));
    if (naming.format != Format::nvfp4) return tensor;
    const StoredTensor& global = part(naming, tensor.name, kGlobalScale);
    taken_.insert(global.name);
    auto& spec = std::get<BlockSpec>(tensor.spec);
    spec.global_scope = scope_of(global, spec);
    const SharedBytes& bytes = global.parts[kElements];
    tensor.parts.push_back(naming.divides() ? reciprocals(bytes.span(), tensor.name) : bytes);
    return tensor;
  }

  std::map<std::string_view, const StoredTensor*> entries_;
  std::set<std::string> taken_;
};

}  // namespace

Checkpoint join_parts(Checkpoint checkpoint) {
  const std::vector<StoredTensor> entries = std::exchange(checkpoint.tensors, {});
  reading(checkpoint.path.string(), [&] {
    Joiner joiner(entries);
    std::vector<StoredTensor> joined(entries.size());
    std::ranges::transform(entries, joined.begin(),
                           [&](const StoredTensor& entry) { return joiner.join(entry); });
    size_t next = 0;
    for (Shard& shard : checkpoint.shards) {
      for (const size_t end = next + std::exchange(shard.tensor_count, 0); next < end; ++next) {
        if (joiner.is_taken(entries[next])) continue;
        joiner.check_not_orphaned(entries[next]);
        checkpoint.tensors.push_back(std::move(joined[next]));
        ++shard.tensor_count;
      }
    }
  });
  return checkpoint;
}

StoredTensor find_tensor(const Checkpoint& checkpoint, std::string_view name) {
  if (std::ranges::count(checkpoint.tensors, name, &StoredTensor::name) == 0) {
    Joiner joiner(checkpoint.tensors);
    for (const StoredTensor& entry : checkpoint.tensors) {
      if (!entry.name.starts_with(name)) continue;
      StoredTensor tensor = reading(checkpoint.path.string(), [&] { return joiner.join(entry); });
      if (tensor.name == name) return tensor;
    }
  }
  return checkpoint.at(name);
}

}  // namespace nibblas
