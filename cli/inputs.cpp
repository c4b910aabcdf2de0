#include "inputs.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <memory>
#include <print>

#include "nibblas/model.h"
#include "nibblas/npy.h"
#include "raw.h"
#include "text.h"

namespace nibblas::cli {
namespace {

bool is_bytes(DType dtype) { return dtype == DType::uint8 || dtype == DType::int8; }

/// Producers split or join a part's last axes as they like, but the others show a transposition.
bool holds(const TensorSpec& spec, const DenseSpec& wanted) {
  const auto* found = std::get_if<DenseSpec>(&spec);
  if (found == nullptr || found->bytes() != wanted.bytes()) return false;
  const bool holds_words = wanted.dtype == DType::hif4_scale && storage_bits(found->dtype) == 32;
  const int leading = std::max(std::min(found->shape.size(), wanted.shape.size()) - 1, 0);
  return (found->dtype == wanted.dtype || is_bytes(found->dtype) || holds_words) &&
         std::equal(wanted.shape.begin(), wanted.shape.begin() + leading, found->shape.begin());
}

}  // namespace

std::string name_from(const Location& location) {
  return location.tensor.value_or(location.path.stem().string());
}

void print_reading(const InputFlags& flags, const TensorSpec& spec, std::string_view form) {
  std::println("read {}{} as {}{}", flags.file.text,
               flags.scales ? " and " + flags.scales->text : "", printable(to_string(spec)), form);
}

StoredTensor Inputs::open(const InputFlags& flags) {
  StoredTensor tensor = open_quietly(flags);
  print_reading(flags, tensor.spec);
  return tensor;
}

Checkpoint Inputs::open_whole(const Location& location) {
  Checkpoint checkpoint = open_remembered(location);
  std::println("read {} as {} in {}, {}", location.text,
               counted(checkpoint.tensors.size(), "tensor"),
               counted(checkpoint.shards.size(), "safetensors file"),
               describe_size(total_bytes(checkpoint.tensors)));
  return checkpoint;
}

StoredTensor Inputs::open_described(const Location& location, std::optional<DType> byte_dtype) {
  if (location.kind == FileKind::npy)
    return open_npy(files_.emplace_back(location.path), byte_dtype);
  const Checkpoint checkpoint = open_remembered(location);
  if (location.tensor) return find_tensor(checkpoint, *location.tensor);
  if (checkpoint.tensors.empty()) throw ValueError(location.text + " holds no tensor");
  if (checkpoint.tensors.size() > 1) {
    throw ValueError(std::format("{0} holds {1} tensors: name one, as in {0}:{2}", location.text,
                                 checkpoint.tensors.size(), checkpoint.tensors.front().name));
  }
  return checkpoint.tensors.front();
}

SharedBytes Inputs::open_part(const Location& location, const DenseSpec& spec,
                              const std::string& what) {
  if (location.kind == FileKind::raw)
    return map_raw(files_.emplace_back(location.path), spec, what);
  const StoredTensor tensor = open_described(location, spec.dtype);
  if (!holds(tensor.spec, spec)) {
    throw ValueError(std::format("{} is {}, but for {} it must be {}, or those {} bytes",
                                 location.text, to_string(tensor.spec), what, to_string(spec),
                                 spec.bytes()));
  }
  return tensor.parts[kElements];
}

StoredTensor Inputs::open_parts(const InputFlags& flags, const BlockSpec& spec,
                                const std::string& what) {
  const SharedBytes codes = open_part(flags.file, {element_dtype(spec.format), spec.shape},
                                      std::format("{} in {}", what, name(spec.format)));
  StoredTensor tensor{name_from(flags.file), spec, {codes}};
  add_missing_parts(tensor, flags, what);
  return tensor;
}

void Inputs::add_missing_parts(StoredTensor& tensor, const InputFlags& flags,
                               const std::string& what) {
  const auto& spec = std::get<BlockSpec>(tensor.spec);
  if (tensor.parts.size() == kScales) {
    tensor.parts.push_back(open_scales(needed(flags.scales, "--scale", flags.file), spec, what));
  }
  if (part_specs(spec).size() > kGlobalScale) {
    tensor.parts.push_back(
        open_global_scale(needed(flags.global_scale, "--global-scale", flags.file), spec));
  } else if (flags.global_scale) {
    throw ValueError(std::format("--global-scale: {} has none", name(spec.format)));
  }
}

Dims Inputs::shape_of_codes(const Location& location, Format format) {
  const DType dtype = element_dtype(format);
  const TensorView codes = open_described(location, dtype).dense();
  Dims shape = codes.shape;
  if (storage_bits(dtype) == 4 && is_bytes(codes.dtype) && !shape.empty()) shape.back() *= 2;
  return shape;
}

Checkpoint Inputs::open_remembered(const Location& location) {
  Checkpoint checkpoint = open_checkpoint(location.path);
  for (const auto& file : checkpoint.files()) files_.push_back(file);
  return checkpoint;
}

StoredTensor Inputs::open_quietly(const InputFlags& flags) {
  const Location& file = flags.file;
  const bool is_raw = file.kind == FileKind::raw;
  if (flags.scales || (is_raw && flags.format)) {
    if (flags.dtype) throw ValueError("--dtype is for a dense input, and --format for codes");
    const Format format = needed(flags.format, "--format", file);
    const Dims shape =
        flags.shape || is_raw ? needed(flags.shape, "--shape", file) : shape_of_codes(file, format);
    return open_parts(flags, flags.block_spec(shape), "the input");
  }
  StoredTensor tensor;
  if (is_raw) {
    // A mistyped name should not be met with "give --dtype".
    static_cast<void>(MappedFile(file.path));
    const DenseSpec spec{needed(flags.dtype, "--dtype", file),
                         needed(flags.shape, "--shape", file)};
    tensor = {name_from(file), spec, {open_part(file, spec, type_name(spec) + " data")}};
  } else {
    tensor = open_described(file, flags.dtype);
  }
  flags.check_agrees(tensor.spec, file.text);
  return tensor;
}

SharedBytes Inputs::open_scales(const Location& location, const BlockSpec& spec,
                                const std::string& what) {
  if (location.kind == FileKind::raw) {
    return map_raw_scales(files_.emplace_back(location.path), spec, what);
  }
  Dims shape = spec.scale_shape();
  // No two producers give swizzled scales the same shape.
  if (spec.layout == ScaleLayout::swizzled) shape = {element_count(shape)};
  return open_part(location, {scale_dtype(spec.format), shape},
                   std::format("the {} scales of {}", name(spec.layout), what));
}

SharedBytes Inputs::open_global_scale(const std::string& text, const BlockSpec& spec) {
  const std::optional<float> number = read_float(text);
  if (!number) {
    return open_part(parse_location(text), part_specs(spec)[kGlobalScale],
                     std::format("a float32 global scale per {}", name(spec.global_scope)));
  }
  if (!std::isfinite(*number) || spec.global_scope != GlobalScope::tensor) {
    throw ValueError("--global-scale: a number must be finite, and is for the whole tensor");
  }
  const auto value = std::make_shared<float>(*number);
  return {std::span(reinterpret_cast<const uint8_t*>(value.get()), sizeof(float)), value};
}

}  // namespace nibblas::cli
