// Checkpoints: stored tensors as views, and views as stored tensors. Nothing is copied.

#include <vector>

#include "bindings.h"
#include "nibblas/model.h"
#include "nibblas/recode_plan.h"
#include "released.h"

namespace nibblas::python {
namespace {

std::filesystem::path to_path(const nb::bytes& path) {
  const std::string_view text(path.c_str(), path.size());
  if (text.contains('\0')) fail("a path cannot hold a null byte");
  return text;
}

/// Blocks or an Array, or else an opaque tensor's dtype, shape and bytes.
nb::object contents(const StoredTensor& tensor, bool writable) {
  const Owner owner = std::make_shared<std::vector<SharedBytes>>(tensor.parts);
  if (std::holds_alternative<BlockSpec>(tensor.spec)) {
    return nb::cast(Blocks{tensor.blocks(), owner, writable});
  }
  if (const auto* opaque = std::get_if<OpaqueSpec>(&tensor.spec)) {
    const TensorView bytes(tensor.parts[kElements].data(), DType::uint8, {opaque->bytes});
    return nb::make_tuple(opaque->dtype, to_tuple(opaque->shape), Array{bytes, owner, writable});
  }
  return nb::cast(Array{tensor.dense(), owner, writable});
}

/// The inverse of contents(). `value` keeps the memory alive.
StoredTensor to_stored(std::string name, nb::handle value) {
  if (nb::isinstance<Blocks>(value)) {
    return stored(std::move(name), nb::cast<const Blocks&>(value).view);
  }
  if (nb::isinstance<Array>(value)) {
    return stored(std::move(name), nb::cast<const Array&>(value).view);
  }
  StoredTensor tensor = stored(std::move(name), nb::cast<const Array&>(value[2]).view);
  tensor.spec = OpaqueSpec{argument<std::string>(value[0], "dtype"), to_dims(value[1], "shape"),
                           tensor.parts[kElements].size()};
  return tensor;
}

/// Whether its parts lie as other libraries expect them to, and not only as a file could hold them.
bool is_row_major(nb::handle value) {
  try {
    const TensorSpec spec = to_stored("", value).spec;
    const auto* block = std::get_if<BlockSpec>(&spec);
    return block == nullptr || block->scale_order == ScaleOrder::follow;
  } catch (const ValueError&) {
    return false;
  }
}

nb::list open_tensors(const nb::bytes& path, bool joins, bool writable) {
  const std::filesystem::path where = to_path(path);
  Checkpoint checkpoint;
  {
    const nb::gil_scoped_release no_gil;
    checkpoint = open_checkpoint(where, writable ? Mapping::copy_on_write : Mapping::read_only);
    if (joins) checkpoint = join_parts(std::move(checkpoint));
  }
  nb::list tensors;
  for (const StoredTensor& tensor : checkpoint.tensors) {
    tensors.append(nb::make_tuple(tensor.name, contents(tensor, writable), tensor));
  }
  return tensors;
}

void save_tensors(const nb::bytes& path, const nb::dict& values, nb::handle convention,
                  const nb::bytes& source, const std::string& config, const nb::dict& notes,
                  std::optional<int64_t> shard_bytes) {
  std::vector<StoredTensor> tensors;
  for (const auto [name, value] : values) {
    tensors.push_back(to_stored(argument<std::string>(name, "a tensor's name"), value));
  }
  Metadata metadata;
  for (const auto [key, value] : notes) {
    metadata[argument<std::string>(key, "a metadata key")] =
        argument<std::string>(value, "a metadata value");
  }
  const ModelOptions options{parsed(convention, "convention", parse_convention), to_path(source),
                             config};
  const std::filesystem::path where = to_path(path);
  released(nb::none(), [&](const Context& context) {
    save_model(where, tensors, options, metadata, shard_bytes.value_or(kDefaultShardBytes),
               [&](int64_t /*bytes*/) { context.between_tiles(); });
  });
}

}  // namespace

void bind_checkpoints(nb::module_& module) {
  nb::class_<StoredTensor>(module, "Pages").def("evict", [](const StoredTensor& tensor) {
    for (const SharedBytes& part : tensor.parts) part.evict();
  });
  module.def("format_name",
             [](nb::handle format) { return name(parsed(format, "format", parse_format)); });
  module.def("scale_bytes", [](nb::handle format) {
    return storage_bits(scale_dtype(parsed(format, "format", parse_format))) / 8;
  });
  def(module, "is_row_major", is_row_major);
  def(module, "role_left_by_default", role_left_by_default);
  def(module, "open_tensors", open_tensors);
  def(module, "save_tensors", save_tensors);
}

}  // namespace nibblas::python
