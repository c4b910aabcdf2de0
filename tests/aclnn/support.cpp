#include "aclnn/support.h"

#include <cmath>
#include <cstring>

#include "support/random.h"

namespace nibblas::test {
namespace {

struct Layout {
  int bits;
  int mantissa = 0;
  int bias = 0;  ///< 0 if it is not a signed float.
};

Layout layout_of(aclDataType dtype) {
  switch (dtype) {
    case ACL_FLOAT: return {32, 23, 127};
    case ACL_BF16: return {16, 7, 127};
    case ACL_FLOAT16: return {16, 10, 15};
    case ACL_FLOAT8_E4M3FN: return {8, 3, 7};
    case ACL_FLOAT8_E5M2: return {8, 2, 15};
    case ACL_FLOAT4_E2M1: return {4, 1, 1};
    case ACL_FLOAT4_E1M2: return {4, 2, 1};
    case ACL_HIFLOAT4:
    case ACL_INT4: return {4};
    case ACL_INT16:
    case ACL_UINT16: return {16};
    case ACL_INT32:
    case ACL_UINT32:
    case ACL_HIFLOAT4_SCALE: return {32};
    case ACL_INT64:
    case ACL_UINT64:
    case ACL_DOUBLE:
    case ACL_COMPLEX64: return {64};
    case ACL_COMPLEX128: return {128};
    default: return {8};
  }
}

int64_t count_of(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  return count;
}

}  // namespace

testing::AssertionResult gave(int status, int expected, const char* text) {
  const char* message = status == 0 ? "" : aclGetRecentErrMsg();
  if (status == expected && std::strstr(message, text) != nullptr)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "status " << status << ": " << message;
}

void for_each_index(const Shape& shape, const std::function<void(const Shape&)>& visit) {
  Shape index(shape.size());
  for (int64_t left = count_of(shape); left > 0; --left) {
    visit(index);
    for (size_t axis = shape.size(); axis-- > 0 && ++index[axis] == shape[axis];) index[axis] = 0;
  }
}

double decode(aclDataType dtype, uint64_t bits) {
  if (dtype == ACL_FLOAT8_E8M0) return std::ldexp(1.0, static_cast<int>(bits) - 127);
  const auto [width, mantissa, bias] = layout_of(dtype);
  const uint64_t sign = uint64_t{1} << (width - 1);
  const auto exponent = static_cast<int>((bits & ~sign) >> mantissa);
  const uint64_t significand = bits % (1 << mantissa) + (exponent > 0 ? 1 << mantissa : 0);
  const double magnitude = std::ldexp(significand, std::max(exponent, 1) - bias - mantissa);
  return (bits & sign) != 0 ? -magnitude : magnitude;
}

Data::Data(aclDataType dtype, const Shape& shape)
    : dtype(dtype),
      shape(shape),
      strides(shape.size(), 1),
      storage(shape),
      bytes_(std::make_shared<std::vector<uint8_t>>(
          (count_of(shape) * layout_of(dtype).bits + 7) / 8, 0xFF)) {
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
}

Data Data::random(aclDataType dtype, const Shape& shape) {
  static Dice dice(1);
  Data data(dtype, shape);
  const Layout layout = layout_of(dtype);
  for_each_index(shape, [&](const Shape& index) {
    uint64_t bits = dice.bits();
    if (dtype == ACL_FLOAT8_E8M0) bits = dice.between(126, 128);
    if (layout.bias > 1) {
      const uint64_t top = dice.between(2 * layout.bias - 2, 2 * layout.bias + 5);
      bits = (bits & 1) << (layout.bits - 1) | top << (layout.mantissa - 1);
    }
    data.set_bits(index, bits);
  });
  return data;
}

Data Data::of(aclDataType dtype, const Shape& shape, const std::vector<uint64_t>& bits) {
  Data data(dtype, shape);
  size_t next = 0;
  for_each_index(shape,
                 [&](const Shape& index) { data.set_bits(index, bits[next++ % bits.size()]); });
  return data;
}

Data Data::swapped(int axis) const {
  Data view = *this;
  std::swap(view.shape[axis], view.shape[axis + 1]);
  std::swap(view.strides[axis], view.strides[axis + 1]);
  return view;
}

Data Data::padded(int64_t step) const {
  Shape wider = shape;
  wider.back() = wider.back() * step + 6;
  Data copy(dtype, wider);
  copy.shape = shape;
  copy.strides.back() = step;
  copy.offset = 4;
  for_each_index(shape, [&](const Shape& index) { copy.set_bits(index, bits(index)); });
  return copy;
}

Data Data::nz(int64_t c0, aclFormat nz_format) const {
  const auto tiled = [&](const Shape& of, int64_t strips, int64_t bands, int64_t row,
                         int64_t column) {
    Shape result(of.begin(), of.end() - 2);
    for (const int64_t value : {strips, bands, row, column}) result.push_back(value);
    return result;
  };
  const size_t row = shape.size() - 2;
  Data copy =
      of(dtype, tiled(shape, (shape.back() + c0 - 1) / c0, (shape[row] + 15) / 16, 16, c0), {0});
  for_each_index(shape, [&](const Shape& i) {
    copy.set_bits(tiled(i, i.back() / c0, i[row] / 16, i[row] % 16, i.back() % c0), bits(i));
  });
  copy.shape = shape;
  copy.strides = Data(dtype, shape).strides;
  copy.format = nz_format;
  return copy;
}

int64_t Data::position(const Shape& index) const {
  int64_t position = offset;
  // Leading axes that the tensor lacks, and axes of extent 1, broadcast.
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    position += shape[axis] == 1 ? 0 : index[index.size() - shape.size() + axis] * strides[axis];
  }
  return position;
}

uint64_t Data::bits(const Shape& index) const {
  const int width = layout_of(dtype).bits;
  const int64_t at = position(index);
  if (width == 4) return bytes()[at / 2] >> (at % 2 * 4) & 15;
  uint64_t bits = 0;
  std::memcpy(&bits, &bytes()[at * width / 8], std::min(width / 8, 8));
  return bits;
}

void Data::set_bits(const Shape& index, uint64_t bits) {
  const int width = layout_of(dtype).bits;
  const int64_t at = position(index);
  uint8_t& byte = bytes()[at * width / 8];
  if (width == 4) {
    byte = at % 2 == 0 ? (byte & 0xF0) | (bits & 15) : (byte & 15) | bits << 4;
  } else {
    std::memcpy(&byte, &bits, std::min(width / 8, 8));
  }
}

std::vector<uint64_t> Data::all_bits() const {
  std::vector<uint64_t> all;
  for_each_index(shape, [&](const Shape& index) { all.push_back(bits(index)); });
  return all;
}

aclTensor* Data::create() const {
  return aclCreateTensor(shape.data(), shape.size(), dtype, strides.data(), offset, format,
                         storage.data(), storage.size(), bytes().data());
}

Data::operator aclTensor*() const {
  return descriptors_.emplace_back(create(), aclDestroyTensor).get();
}

}  // namespace nibblas::test
