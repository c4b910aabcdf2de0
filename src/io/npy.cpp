#include "nibblas/npy.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "core/memory.h"
#include "io/npy_header.h"
#include "io/parsing.h"
#include "nibblas/permute.h"

namespace nibblas {
namespace {

struct Descr {
  std::string_view code;  ///< Without the byte order.
  DType dtype;
};

constexpr std::string_view kUntypedByte = "V1";

// np.save gives ml_dtypes' bfloat16 V2, its float8_e5m2 f1, and its other narrow types V1.
constexpr Descr kDescrs[] = {
    {"f2", DType::float16},   {"f4", DType::float32},     {"f8", DType::float64},
    {"V2", DType::bfloat16},  {"f1", DType::e5m2},        {"b1", DType::boolean},
    {"i1", DType::int8},      {"i2", DType::int16},       {"i4", DType::int32},
    {"i8", DType::int64},     {"u1", DType::uint8},       {"u2", DType::uint16},
    {"u4", DType::uint32},    {"u8", DType::uint64},      {"u4", DType::hif4_scale},
    {"c8", DType::complex64}, {"c16", DType::complex128},
};

DType dtype_for(std::string_view descr, std::optional<DType> byte_dtype) {
  const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  if (code == kUntypedByte) {
    if (!byte_dtype || storage_bits(*byte_dtype) > 8) {
      fail(
          "it holds untyped bytes, as NumPy saves floats of 8 bits or fewer: give their dtype "
          "(--dtype on the command line)");
    }
    return *byte_dtype;
  }
  const Descr* row = std::ranges::find(kDescrs, code, &Descr::code);
  if (row == std::end(kDescrs)) fail("nibblas has no dtype for its descr, {:?}", descr);
  return row->dtype;
}

std::string descr_for(DType dtype) {
  const Descr* row = std::ranges::find(kDescrs, dtype, &Descr::dtype);
  // NumPy cannot load the f1 that it saves.
  const bool untyped = row == std::end(kDescrs) || dtype == DType::e5m2;
  return std::format("{}{}", storage_bits(dtype) > 8 ? '<' : '|',
                     untyped ? kUntypedByte : row->code);
}

template <class Fill>
SharedBytes new_bytes(int64_t size, const Fill& fill) {
  const std::shared_ptr<void> memory = allocate(size);
  auto* bytes = static_cast<uint8_t*>(memory.get());
  fill(bytes);
  return {std::span(bytes, size), memory};
}

void from_fortran_order(const uint8_t* from, const DenseSpec& spec, uint8_t* to) {
  const DType dtype = storage_bits(spec.dtype) == 4 ? DType::uint8 : spec.dtype;  // not yet paired
  Dims axes = spec.shape;
  for (int i = 0; i < axes.size(); ++i) axes[i] = axes.size() - 1 - i;
  permute(TensorView(from, dtype, permuted_shape(spec.shape, axes)), axes, {to, dtype, spec.shape});
}

void swap_bytes(const SharedBytes& from, int width, uint8_t* to) {
  for (int64_t i = 0; i < from.size(); i += width) {
    std::reverse_copy(from.data() + i, from.data() + i + width, to + i);
  }
}

int64_t row_length(const Dims& shape) { return shape.empty() ? 1 : shape.back(); }

void pack_nibbles(const SharedBytes& from, int64_t length, uint8_t* to) {
  const auto too_wide = std::ranges::find_if(from.span(), [](uint8_t code) { return code > 15; });
  if (too_wide != from.span().end())
    fail("it holds the byte {}, which is no 4-bit code", *too_wide);
  for (const uint8_t* row = from.data(); row != from.data() + from.size(); row += length) {
    for (int64_t i = 0; i < length; i += 2) *to++ = row[i] | (i + 1 < length ? row[i + 1] << 4 : 0);
  }
}

/// A sink for paired codes that hands `sink` a byte for each, without the rows' padding.
PartSink unpacking_nibbles(const PartSink& sink, int64_t length) {
  return [sink, length](int64_t offset, std::span<const uint8_t> pairs) {
    if (pairs.empty()) return;
    const int64_t row_bytes = ceil_div(length, 2);
    std::vector<uint8_t> codes;
    codes.reserve(2 * pairs.size());
    int64_t column = offset % row_bytes * 2;
    const int64_t start = offset / row_bytes * length + column;
    for (const uint8_t pair : pairs) {
      codes.push_back(pair & 15);
      if (column + 1 < length) codes.push_back(pair >> 4);
      column = column + 2 < length ? column + 2 : 0;
    }
    sink(start, codes);
  };
}

StoredTensor read_array(const SharedBytes& file, std::optional<DType> byte_dtype) {
  const NpyHeader header = parse_npy_header(file);
  const DenseSpec spec{dtype_for(header.descr, byte_dtype), header.shape};
  const int width = std::max(storage_bits(spec.dtype) / 8, 1);
  const int64_t size = element_count(spec.shape) * width;
  SharedBytes data = promised_rest(file, header.data_offset, size);

  if (header.fortran_order && spec.shape.size() > 1 && size > 0) {
    data = new_bytes(size, [&](uint8_t* to) { from_fortran_order(data.data(), spec, to); });
  }
  if (header.descr.starts_with('>') && width > 1) {
    const bool is_complex = header.descr[1] == 'c';
    data = new_bytes(size, [&](uint8_t* to) { swap_bytes(data, width >> int{is_complex}, to); });
  }
  if (storage_bits(spec.dtype) == 4) {
    data = new_bytes(spec.bytes(),
                     [&](uint8_t* to) { pack_nibbles(data, row_length(spec.shape), to); });
  }
  return {"", spec, {data}};
}

}  // namespace

StoredTensor parse_npy(const SharedBytes& file, std::optional<DType> byte_dtype) {
  return reading("cannot read the .npy file", [&] { return read_array(file, byte_dtype); });
}

StoredTensor open_npy(const std::filesystem::path& path, std::optional<DType> byte_dtype) {
  const MappedFile file(path);
  StoredTensor tensor = reading(path.string(), [&] { return parse_npy(file, byte_dtype); });
  tensor.name = path.stem();
  return tensor;
}

PartSink start_npy(OutputFile& file, const DenseSpec& spec) {
  const std::string header = npy_header_for(descr_for(spec.dtype), spec.shape);
  file.write(header.data(), std::ssize(header));
  if (storage_bits(spec.dtype) != 4) return sink_into(file, std::ssize(header), spec.bytes());
  return unpacking_nibbles(sink_into(file, std::ssize(header), element_count(spec.shape)),
                           row_length(spec.shape));
}

}  // namespace nibblas
