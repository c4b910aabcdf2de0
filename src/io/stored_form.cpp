#include "io/stored_form.h"

#include "core/check.h"
#include "io/json.h"
#include "io/safetensors_header.h"

namespace nibblas {

DenseSpec as_bytes(const DenseSpec& spec) {
  Dims shape = spec.shape.empty() ? Dims{1} : spec.shape;
  shape.back() = contiguous_bytes(spec.dtype, {shape.back()});
  return {DType::uint8, shape};
}

bool is_dense_of(const TensorSpec& spec, std::initializer_list<DType> dtypes) {
  const auto* dense = std::get_if<DenseSpec>(&spec);
  return dense != nullptr && std::ranges::count(dtypes, dense->dtype) > 0;
}

bool needs_description(const TensorSpec& spec) {
  const auto* dense = std::get_if<DenseSpec>(&spec);
  return dense != nullptr ? !has_native_dtype(*dense) : std::holds_alternative<BlockSpec>(spec);
}

std::string description_of(const TensorSpec& spec) {
  std::map<std::string, std::string> fields{{"shape", to_string(shape_of(spec))}};
  const auto* block = std::get_if<BlockSpec>(&spec);
  fields[block != nullptr ? "format" : "dtype"] = json_string(type_name(spec));
  if (block != nullptr) {
    fields["axis"] = std::to_string(block->blocked_axis());
    fields["layout"] = json_string(name(block->layout));
    fields["scale_order"] = json_string(name(block->scale_order));
    if (block->format == Format::nvfp4) {
      fields["global_scope"] = json_string(name(block->global_scope));
    }
  }
  return json_object(fields);
}

TensorSpec parse_description(std::string_view text) {
  const Json json = parse_json(text);
  const Dims shape = json.at("shape").dims();
  if (const Json* dtype = json.find("dtype")) {
    const DenseSpec spec{parse_dtype(dtype->string()), shape};
    if (has_native_dtype(spec)) fail("{} is stored as it is, undescribed", name(spec.dtype));
    return spec;
  }
  BlockSpec spec{parse_format(json.at("format").string()), shape,
                 normalize_axis(json.at("axis").whole_number(), shape.size()),
                 parse_scale_layout(json.at("layout").string()),
                 parse_scale_order(json.at("scale_order").string())};
  if (spec.format == Format::nvfp4) {
    spec.global_scope = parse_global_scope(json.at("global_scope").string());
  }
  return spec;
}

std::vector<NamedSpec> entries_for(const std::string& name, const TensorSpec& spec) {
  // Unlike "_blocks" and "_scales", these cannot be taken for the parts of a gpt-oss tensor.
  constexpr const char* kSuffixes[] = {".codes", ".block_scales", ".global_scale"};
  if (!needs_description(spec)) return {{name, spec}};
  if (const auto* dense = std::get_if<DenseSpec>(&spec)) {
    return {{name + kSuffixes[kElements], as_bytes(*dense)}};
  }
  std::vector<NamedSpec> entries;
  for (const DenseSpec& part : part_specs(spec)) {
    entries.push_back({name + kSuffixes[entries.size()], part});
  }
  return entries;
}

void check_names_differ(std::span<const NamedSpec> tensors) {
  std::map<std::string, const NamedSpec*> users;
  for (const NamedSpec& tensor : tensors) {
    const auto claim = [&](const std::string& name) {
      const NamedSpec* user = users.emplace(name, &tensor).first->second;
      if (user != &tensor) {
        fail("tensors '{}' and '{}' both need the name '{}'", user->name, tensor.name, name);
      }
    };
    claim(tensor.name);
    for (const NamedSpec& entry : entries_for(tensor.name, tensor.spec)) claim(entry.name);
  }
}

}  // namespace nibblas
