// NumPy arrays and torch tensors as views, and views as NumPy arrays. Nothing is copied.

#include <nanobind/ndarray.h>

#include "bindings.h"
#include "core/check.h"
#include "core/integer.h"
#include "core/views.h"

namespace nibblas::python {
namespace {

Owner keep(nb::handle object) {
  return {object.inc_ref().ptr(), [](PyObject* kept) {
            const nb::gil_scoped_acquire gil;
            Py_DECREF(kept);
          }};
}

Array from_torch(nb::handle tensor, std::string_view dtype, std::string_view what) {
  void* data = PyLong_AsVoidPtr(tensor.attr("data_ptr")().ptr());
  const TensorView view(data, parse_dtype(dtype), to_dims(tensor.attr("shape"), what),
                        to_dims(tensor.attr("stride")(), what));
  return {view, keep(tensor), true, true};
}

/// As unsigned integers of the same size, since NumPy's own types do not cover ours.
template <class... Access>
nb::object export_as(const Array& array) {
  const TensorView view = code_bytes(array.view);
  size_t shape[kMaxRank];
  std::ranges::copy(view.shape, shape);
  const int bits = storage_bits(view.dtype);
  const auto code = bits == 128 ? nb::dlpack::dtype_code::Complex : nb::dlpack::dtype_code::UInt;
  const nb::dlpack::dtype dtype{static_cast<uint8_t>(code), static_cast<uint8_t>(bits), 1};
  return nb::ndarray<nb::numpy, Access...>(const_cast<void*>(view.data), view.rank(), shape,
                                           nb::cast(array, nb::rv_policy::copy),
                                           view.strides.begin(), dtype)
      .cast();
}

Array with_view(Array array, const TensorView& view) {
  array.view = view;
  return array;
}

bool same_but_for_last_axes(const Dims& a, const Dims& b) {
  const int shared = std::max(std::min(a.size(), b.size()) - 1, 0);
  return element_count(a) == element_count(b) &&
         std::equal(a.begin(), a.begin() + shared, b.begin());
}

}  // namespace

Array from_numpy(nb::handle array, std::string_view dtype, std::string_view what) {
  Py_buffer buffer;
  if (PyObject_GetBuffer(array.ptr(), &buffer, PyBUF_STRIDES) != 0) throw nb::python_error();
  const std::unique_ptr<Py_buffer, void (*)(Py_buffer*)> release(&buffer, PyBuffer_Release);
  if (buffer.ndim > kMaxRank)
    fail("{} has {} axes, and the limit is {}", what, buffer.ndim, kMaxRank);
  TensorView view(buffer.buf, parse_dtype(dtype), {}, {});
  for (int axis = 0; axis < buffer.ndim; ++axis) {
    if (buffer.shape[axis] > 1 && buffer.strides[axis] % buffer.itemsize != 0) {
      fail("{} has a stride that is no multiple of its element size: copy it first", what);
    }
    view.shape.push_back(buffer.shape[axis]);
    view.strides.push_back(buffer.strides[axis] / buffer.itemsize);
  }
  return {view, keep(array), buffer.readonly == 0};
}

MutableTensorView Array::as_output() const {
  if (!writable) fail("out is read-only");
  return {const_cast<void*>(view.data), view.dtype, view.shape, view.strides};
}

Dims to_dims(nb::handle sequence, std::string_view what) {
  Dims dims;
  if (!nb::isinstance<nb::iterable>(sequence))
    fail<TypeError>("{} must be a sequence of integers", what);
  for (const nb::handle item : sequence) {
    const Py_ssize_t value = PyNumber_AsSsize_t(item.ptr(), nullptr);
    if (value == -1 && PyErr_Occurred() != nullptr) {
      PyErr_Clear();
      fail<TypeError>("{} must be a sequence of integers", what);
    }
    if (dims.size() == kMaxRank)
      fail("{} has more than {} axes, which is the limit", what, kMaxRank);
    dims.push_back(value);
  }
  return dims;
}

nb::tuple to_tuple(const Dims& dims) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(dims.size()));
  for (int i = 0; i < dims.size(); ++i)
    PyTuple_SetItem(tuple.ptr(), i, PyLong_FromLongLong(dims[i]));
  return tuple;
}

TensorView code_bytes(const TensorView& codes) {
  if (storage_bits(codes.dtype) != 4) return codes;
  TensorView bytes(codes.data, DType::uint8, codes.shape, codes.strides);
  for (int axis = 0; axis < codes.rank(); ++axis) {
    if (codes.strides[axis] == 1) {
      bytes.shape[axis] = ceil_div(codes.shape[axis], 2);
    } else {
      bytes.strides[axis] /= 2;
    }
  }
  return bytes;
}

TensorView view_codes(const Array& bytes, DType dtype, const Dims& shape, std::string_view what) {
  const TensorView& given = bytes.view;
  TensorView view(given.data, dtype, shape);
  const TensorView wanted = code_bytes(view);
  const int bits = storage_bits(wanted.dtype);
  const int given_bits = storage_bits(given.dtype);
  if (given_bits != bits && given_bits != 8) {
    fail<TypeError>("{} must hold {} bytes, not {}", what, name(dtype), name(given.dtype));
  }
  if (given_bits == bits && given.shape == wanted.shape) {
    const bool paired = storage_bits(dtype) == 4 && view.rank() > 0;
    if (paired && given.shape.back() > 1 && given.strides.back() != 1 && element_count(shape) > 0) {
      fail("{} must be contiguous along its last axis: wrap it as it is stored, then take .T",
           what);
    }
    for (int axis = 0; axis < view.rank() - (paired ? 1 : 0); ++axis)
      view.strides[axis] = given.strides[axis] * (paired ? 2 : 1);
    return view;
  }
  Dims in_given_units = wanted.shape;
  if (given_bits != bits) in_given_units.back() *= bits / 8;
  if (!same_but_for_last_axes(given.shape, in_given_units)) {
    fail("{} has shape {}, but must have shape {}", what, to_string(given.shape),
         to_string(in_given_units));
  }
  if (!is_contiguous(given))
    fail("{} must be contiguous, or have shape {}", what, to_string(wanted.shape));
  return view;
}

void bind_array(nb::module_& module) {
  nb::class_<Array>(module, "Array")
      .def_static("from_numpy", from_numpy)
      .def_static("from_torch", from_torch)
      .def_static("empty",
                  [](std::string_view dtype, nb::handle shape) {
                    const auto tensor =
                        std::make_shared<Tensor>(parse_dtype(dtype), to_dims(shape, "shape"));
                    return Array{*tensor, tensor};
                  })
      .def_ro("is_torch", &Array::is_torch)
      .def_prop_ro("dtype", [](const Array& a) { return name(a.view.dtype); })
      .def_prop_ro("shape", [](const Array& a) { return to_tuple(a.view.shape); })
      .def_prop_ro("strides", [](const Array& a) { return to_tuple(a.view.strides); })
      .def("numpy",
           [](const Array& a) { return a.writable ? export_as<>(a) : export_as<nb::ro>(a); })
      .def("as_codes",
           [](const Array& a, std::string_view dtype, nb::handle shape) {
             return with_view(a,
                              view_codes(a, parse_dtype(dtype), to_dims(shape, "shape"), "codes"));
           })
      .def("transposed", [](const Array& a) { return with_view(a, a.view.transposed()); });
}

}  // namespace nibblas::python
