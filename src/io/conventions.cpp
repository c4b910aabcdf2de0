#include "io/conventions.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "core/memory.h"
#include "core/names.h"
#include "io/namings.h"
#include "io/stored_form.h"

namespace nibblas {
namespace {

constexpr Named kConventions[] = {{"nibblas"}, {"gpt_oss"}, {"compressed_tensors"}};

const Naming* naming_for(Convention convention, std::string_view name, Format format) {
  const Naming* found = std::ranges::find_if(kNamings, [&](const Naming& naming) {
    return naming.written_as == convention && naming.format == format &&
           name.ends_with(naming.ending);
  });
  return found != std::end(kNamings) ? found : nullptr;
}

}  // namespace

std::string_view name(Convention convention) { return row_of(kConventions, convention).name; }

Convention parse_convention(std::string_view text) {
  return parse_name<Convention>(kConventions, text, "convention");
}

SharedBytes reciprocals(std::span<const uint8_t> floats, std::string_view entry) {
  const auto values = std::make_shared<std::vector<float>>(floats.size() / sizeof(float));
  for (size_t i = 0; i < values->size(); ++i) {
    const auto value = load<float>(&floats[i * sizeof(float)]);
    (*values)[i] = 1 / value;
    if (!std::isfinite((*values)[i])) {
      fail("the global scale of '{}' is {}, which has no finite reciprocal", entry, value);
    }
  }
  return {{reinterpret_cast<const uint8_t*>(values->data()), floats.size()}, values};
}

std::string obstacle(Convention convention, std::string_view name, const BlockSpec& spec) {
  if (convention == Convention::nibblas) return "";
  if (naming_for(convention, "weight", spec.format) == nullptr) {
    return convention == kGptOss ? "not mxfp4" : "not mxfp4 or nvfp4";
  }
  if (naming_for(convention, name, spec.format) == nullptr ||
      (convention == kCompressed && spec.shape.size() != 2)) {
    return "not a matrix whose name ends in 'weight'";
  }
  if (spec.blocked_axis() != spec.shape.size() - 1) return "not blocked along its last axis";
  if (spec.layout != ScaleLayout::plain || spec.scale_order == ScaleOrder::k_outer) {
    return "not stored with plain scales";
  }
  if (spec.shape.back() % block_size(spec.format) != 0) return "not a whole number of blocks long";
  return element_count(spec.global_shape()) == 1 ? "" : "under several global scales";
}

std::vector<NamedSpec> entries_in(Convention convention, const NamedSpec& tensor) {
  const auto* spec = std::get_if<BlockSpec>(&tensor.spec);
  if (convention == Convention::nibblas || !needs_description(tensor.spec)) return {tensor};
  const std::string reason =
      spec != nullptr ? obstacle(convention, tensor.name, *spec) : "of no safetensors dtype";
  if (spec == nullptr || !reason.empty()) {
    fail("the {} convention cannot hold '{}' ({}), which is {}", name(convention), tensor.name,
         to_string(tensor.spec), reason);
  }
  const Naming& naming = *naming_for(convention, tensor.name, spec->format);
  std::vector<DenseSpec> parts = part_specs(*spec);
  if (naming.splits_blocks()) {
    parts[kElements].shape = spec->scale_shape();
    parts[kElements].shape.push_back(block_size(spec->format) / 2);
  }
  if (spec->format == Format::nvfp4) {
    parts[kScales].dtype = DType::e4m3;
    parts[kGlobalScale].shape = {1};
  }
  std::vector<NamedSpec> entries;
  entries.reserve(parts.size());
  for (const DenseSpec& part : parts) {
    entries.push_back({naming.entry(tensor.name, static_cast<Part>(entries.size())), part});
  }
  return entries;
}

TensorSink sink_in(Convention convention, const NamedSpec& tensor,
                   std::span<const TensorSink> entries) {
  TensorSink sink;
  for (const TensorSink& entry : entries) sink.insert(sink.end(), entry.begin(), entry.end());
  if (entries.size() > kGlobalScale &&
      naming_for(convention, tensor.name, Format::nvfp4)->divides()) {
    sink[kGlobalScale] = [write = sink[kGlobalScale], name = tensor.name](
                             int64_t offset, std::span<const uint8_t> bytes) {
      write(offset, reciprocals(bytes, name).span());
    };
  }
  return sink;
}

bool names_fused_experts(std::string_view name) {
  return name.ends_with("experts.gate_up_proj") || name.ends_with("experts.down_proj");
}

}  // namespace nibblas
