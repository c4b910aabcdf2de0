// The extension module is private. It turns arrays into views and calls the library; the Python
// modules beside it give the public names, defaults and docstrings.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <memory>
#include <optional>
#include <string_view>

#include "core/check.h"
#include "nibblas/block_tensor.h"

namespace nibblas::python {

namespace nb = nanobind;

/// Keeps memory alive. It may be released without the GIL.
using Owner = std::shared_ptr<const void>;

struct Array {
  TensorView view;
  Owner owner;
  bool writable = true;
  bool is_torch = false;

  /// Throws ValueError if the memory is read-only.
  MutableTensorView as_output() const;
};

inline std::optional<TensorView> optional_view(const Array* array) {
  return array != nullptr ? std::optional(array->view) : std::nullopt;
}

struct Blocks {
  BlockView view;
  Owner owner;
  bool writable = true;

  MutableBlockView as_output() const;

  static Blocks owning(const BlockTensor& tensor) {
    return {tensor, std::make_shared<BlockTensor>(tensor)};
  }
};

/// Converts an argument by hand, because nanobind's own error would not name it.
template <class T>
T argument(nb::handle value, std::string_view what) {
  T result{};
  if (nb::try_cast(value, result)) return result;
  const char* kind = std::is_integral_v<T>         ? "a 32-bit integer"
                     : std::is_floating_point_v<T> ? "a number"
                                                   : "a string";
  fail<TypeError>("{} must be {}, not {}", what, kind, nb::repr(value).c_str());
}

template <class T>
std::optional<T> optional_argument(nb::handle value, std::string_view what) {
  return value.is_none() ? std::nullopt : std::optional(argument<T>(value, what));
}

template <class Parse>
auto parsed(nb::handle value, std::string_view what, Parse parse) {
  return parse(argument<std::string_view>(value, what));
}

template <class Parse>
auto optional_parsed(nb::handle value, std::string_view what, Parse parse) {
  return value.is_none() ? std::nullopt : std::optional(parsed(value, what, parse));
}

/// Binds a function whose arguments are all positional, and may be None.
template <class Result, class... Args>
void def(nb::module_& module, const char* name, Result (*function)(Args...)) {
  module.def(name, function, (static_cast<void>(sizeof(Args)), nb::arg().none())...);
}

/// ml_dtypes arrays have no buffer format, so none is asked for and the caller names the type.
Array from_numpy(nb::handle array, std::string_view dtype, std::string_view what);

Dims to_dims(nb::handle sequence, std::string_view what);
nb::tuple to_tuple(const Dims& dims);

/// 4-bit codes of `shape` in an array of bytes, or wider codes one to an element. The array may
/// also be contiguous with its last axes split or merged.
TensorView view_codes(const Array& bytes, DType dtype, const Dims& shape, std::string_view what);

/// Codes as the bytes that hold them.
TensorView code_bytes(const TensorView& codes);

void bind_array(nb::module_& module);
void bind_ascend(nb::module_& module);
void bind_blocks(nb::module_& module);
void bind_checkpoints(nb::module_& module);
void bind_matmul(nb::module_& module);
void bind_operators(nb::module_& module);
void bind_permute(nb::module_& module);
void bind_profile(nb::module_& module);
void bind_tune(nb::module_& module);

}  // namespace nibblas::python
