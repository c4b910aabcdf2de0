#include "nibblas/stored.h"

#include <algorithm>
#include <utility>

#include "core/check.h"
#include "core/integer.h"
#include "formats/block_views.h"
#include "io/stored_form.h"

namespace nibblas {
namespace {

/// Strides along axes of one element are never used, so they may be anything.
bool same_strides(const Dims& shape, const Dims& a, const Dims& b) {
  if (element_count(shape) == 0) return true;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && a[axis] != b[axis]) return false;
  }
  return true;
}

SharedBytes contiguous_part(const TensorView& view, std::string_view name) {
  check_view(view, name);
  if (!same_strides(view.shape, view.strides, contiguous_strides(view.dtype, view.shape))) {
    fail("'{}' must be contiguous to be stored, but has shape {} and strides {}", name,
         to_string(view.shape), to_string(view.strides));
  }
  return std::span(static_cast<const uint8_t*>(view.data),
                   contiguous_bytes(view.dtype, view.shape));
}

bool describes_scales(const BlockSpec& spec, const BlockView& view) {
  Dims groups = block_counts(view);
  for (int axis = 0; axis < view.rank(); ++axis) {
    groups[axis] = ceil_div(groups[axis], scale_axis(view, axis).group);
  }
  return same_strides(groups, spec.scale_strides(), view.scale_strides) &&
         spec.scale_half_stride() == view.scale_half_stride;
}

GlobalScope scope_of(const BlockView& view, std::string_view name) {
  if (view.format != Format::nvfp4) return GlobalScope::tensor;
  for (const GlobalScope scope : {GlobalScope::tensor, GlobalScope::row, GlobalScope::expert}) {
    if (scope == GlobalScope::expert && view.rank() < 3) break;
    const BlockSpec spec{view.format, view.shape(), view.axis, view.layout, {}, scope};
    if (spec.global_shape() == view.global_scale.shape) return scope;
  }
  fail("'{}' has global scales of shape {}, which is not one per tensor, expert or row", name,
       to_string(view.global_scale.shape));
}

}  // namespace

const Dims& shape_of(const TensorSpec& spec) {
  return std::visit([](const auto& kind) -> const Dims& { return kind.shape; }, spec);
}

std::string type_name(const TensorSpec& spec) {
  if (const auto* dense = std::get_if<DenseSpec>(&spec)) return std::string(name(dense->dtype));
  if (const auto* block = std::get_if<BlockSpec>(&spec)) return std::string(name(block->format));
  return std::get<OpaqueSpec>(spec).dtype;
}

std::string to_string(const TensorSpec& spec) {
  std::string text = type_name(spec) + " " + to_string(shape_of(spec));
  const auto* block = std::get_if<BlockSpec>(&spec);
  if (block == nullptr) return text;
  text += std::format(", axis {}, {} scales {}", block->blocked_axis(), name(block->layout),
                      to_string(block->scale_shape()));
  if (block->scale_order != ScaleOrder::follow)
    text += std::format(" {}", name(block->scale_order));
  if (block->format == Format::nvfp4) {
    text += std::format(", a global scale per {}", name(block->global_scope));
  }
  return text;
}

int64_t stored_bytes(const TensorSpec& spec) {
  int64_t bytes = 0;
  for (const DenseSpec& part : part_specs(spec)) bytes += part.bytes();
  return bytes;
}

std::vector<DenseSpec> part_specs(const TensorSpec& spec) {
  if (const auto* dense = std::get_if<DenseSpec>(&spec)) return {*dense};
  if (const auto* opaque = std::get_if<OpaqueSpec>(&spec)) return {{DType::uint8, {opaque->bytes}}};
  const auto& block = std::get<BlockSpec>(spec);
  const DenseSpec global{DType::float32, block.global_shape()};
  std::vector parts{as_bytes({element_dtype(block.format), block.shape}),
                    as_bytes({scale_dtype(block.format), block.scale_shape()})};
  if (block.format == Format::nvfp4) parts.push_back(global);
  return parts;
}

TensorView StoredTensor::dense() const {
  const auto* kind = std::get_if<DenseSpec>(&spec);
  if (kind == nullptr) {
    fail<TypeError>("'{}' is {}, which cannot be read as a dense tensor", name, to_string(spec));
  }
  return {parts[kElements].data(), kind->dtype, kind->shape};
}

BlockView StoredTensor::blocks() const {
  const auto* kind = std::get_if<BlockSpec>(&spec);
  if (kind == nullptr) fail<TypeError>("'{}' is {}, not a block tensor", name, to_string(spec));
  return {*kind, parts[kElements].data(), parts[kScales].data(),
          kind->format == Format::nvfp4 ? parts[kGlobalScale].data() : nullptr};
}

int64_t total_bytes(std::span<const StoredTensor> tensors) {
  int64_t bytes = 0;
  for (const StoredTensor& tensor : tensors) bytes += stored_bytes(tensor.spec);
  return bytes;
}

StoredTensor stored(std::string name, const TensorView& view) {
  const SharedBytes elements = contiguous_part(view, name);
  return {std::move(name), DenseSpec{view.dtype, view.shape}, {elements}};
}

StoredTensor stored(std::string name, const BlockView& view) {
  check_view(view, name);
  std::vector parts{contiguous_part(view.codes, name)};
  BlockSpec spec{view.format, view.shape(), view.axis, view.layout, {}, scope_of(view, name)};
  const bool has_other_order = scale_group(view.format, view.layout).rows == 1 &&
                               view.rank() >= 2 && view.axis >= view.rank() - 2;
  if (has_other_order && !describes_scales(spec, view)) {
    spec.scale_order = view.axis == view.rank() - 1 ? ScaleOrder::k_outer : ScaleOrder::k_inner;
  }
  if (!describes_scales(spec, view)) {
    fail("the scales of '{}' must be contiguous to be stored, but have strides {}", name,
         to_string(view.scale_strides));
  }
  parts.emplace_back(std::span(static_cast<const uint8_t*>(view.scales), spec.scale_bytes()));
  if (view.format == Format::nvfp4) parts.push_back(contiguous_part(view.global_scale, name));
  return {std::move(name), spec, std::move(parts)};
}

PartSink sink_into(OutputFile& file, int64_t start, int64_t size) {
  return [&file, start, size](int64_t offset, std::span<const uint8_t> bytes) {
    if (offset < 0 || std::ssize(bytes) > size - offset) {
      fail("{} bytes at offset {} do not fit a part of {} bytes", bytes.size(), offset, size);
    }
    file.seek(start + offset);
    file.write(bytes.data(), std::ssize(bytes));
  };
}

void write_tensor(const StoredTensor& tensor, const TensorSink& sink, const Progress& progress) {
  constexpr int64_t kRun = int64_t{8} << 20;
  for (size_t part = 0; part < tensor.parts.size(); ++part) {
    const SharedBytes& bytes = tensor.parts[part];
    for (int64_t offset = 0; offset < bytes.size(); offset += kRun) {
      const SharedBytes run = bytes.part(offset, std::min(kRun, bytes.size() - offset));
      sink.at(part)(offset, run.span());
      run.evict();
      if (progress) progress(run.size());
    }
  }
}

}  // namespace nibblas
