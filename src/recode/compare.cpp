#include <algorithm>
#include <cstring>

#include "core/check.h"
#include "formats/traced_call.h"
#include "nibblas/recode.h"
#include "recode/pieces.h"
#include "recode/values.h"
#include "sample/tolerance.h"

namespace nibblas {
namespace {

bool have_same_bytes(const StoredTensor& a, const StoredTensor& b) {
  return to_string(a.spec) == to_string(b.spec) &&
         std::ranges::equal(a.parts, b.parts, [](const SharedBytes& x, const SharedBytes& y) {
           return std::equal(x.data(), x.data() + x.size(), y.data());
         });
}

/// Elements narrower than a byte are counted a byte at a time.
Comparison compare_bytes(const StoredTensor& actual, const StoredTensor& expected) {
  const DType dtype = part_specs(actual.spec)[kElements].dtype;
  const int width = std::max(storage_bits(dtype) / 8, 1);
  const DenseSpec flat{DType::uint8, {stored_bytes(actual.spec)}};
  Comparison result;
  result.elements = flat.bytes() / width;
  const StoredTensor a{"", flat, actual.parts};
  const StoredTensor b{"", flat, expected.parts};
  for_each_piece({&a, &b}, [&](const Piece& piece, std::span<const StoredTensor> pair) {
    if (have_same_bytes(pair[0], pair[1])) return;
    const uint8_t* x = pair[0].parts[kElements].data();
    const uint8_t* y = pair[1].parts[kElements].data();
    for (int64_t i = 0; i < piece.shape[0]; i += width) {
      result.misses += std::memcmp(x + i, y + i, width) != 0;
    }
  });
  return result;
}

Comparison compare_values(const StoredTensor& actual, const StoredTensor& expected,
                          const Tolerance& tolerance, int64_t listed, const Context& context) {
  Comparison result;
  result.elements = element_count(shape_of(actual.spec));
  PieceBuffer buffers[2];
  for_each_piece({&actual, &expected}, [&](const Piece& piece, std::span<const StoredTensor> pair) {
    if (have_same_bytes(pair[0], pair[1])) return;
    const Comparison part = compare(float_values(pair[0], buffers[0], context),
                                    float_values(pair[1], buffers[1], context), tolerance,
                                    listed - std::ssize(result.first_misses));
    result.misses += part.misses;
    result.largest_error = std::max(result.largest_error, part.largest_error);
    for (Miss miss : part.first_misses) {
      for (int axis = 0; axis < piece.origin.size(); ++axis) {
        miss.position[axis] += piece.origin[axis];
      }
      result.first_misses.push_back(miss);
    }
  });
  return result;
}

Operation describe_comparison(const TensorSpec& actual, const TensorSpec& expected) {
  return describe_operation("compare",
                            {{shape_of(actual), type_name(actual), stored_bytes(actual)},
                             {shape_of(expected), type_name(expected), stored_bytes(expected)},
                             {{}, "bool", 0}});
}

}  // namespace

bool can_compare(const TensorSpec& a, const TensorSpec& b) {
  if (has_float_values(a) && has_float_values(b)) return shape_of(a) == shape_of(b);
  return a.index() == b.index() && to_string(a) == to_string(b) &&
         stored_bytes(a) == stored_bytes(b);
}

Comparison compare(const StoredTensor& actual, const StoredTensor& expected,
                   const Tolerance& tolerance, int64_t listed, const Context& context) {
  check_tolerance(tolerance);
  if (!can_compare(actual.spec, expected.spec)) {
    fail(
        "{} cannot be compared with {}: that needs one shape, and one type unless both are floats "
        "of up to 32 bits",
        to_string(actual.spec), to_string(expected.spec));
  }
  const TracedCall call(context, [&] { return describe_comparison(actual.spec, expected.spec); });
  Comparison result = has_float_values(actual.spec) && has_float_values(expected.spec)
                          ? compare_values(actual, expected, tolerance, listed, call.context())
                          : compare_bytes(actual, expected);
  result.passed = misses_few_enough(result, tolerance);
  return result;
}

}  // namespace nibblas
