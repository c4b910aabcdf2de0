// Tensors whose elements are read and written here, with no help from the library.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <cstdlib>
#include <functional>
#include <memory>
#include <vector>

#include "acl/acl.h"
#include "aclnn/aclnn_base.h"

/// Both phases of an operator. Gives the first status that is not success.
#define RUN(op, ...) nibblas::test::run_phases(aclnn##op##GetWorkspaceSize, aclnn##op, __VA_ARGS__)

#define EXPECT_OK(call) EXPECT_TRUE(nibblas::test::gave(call, 0, ""))
#define EXPECT_STATUS(call, status, text) EXPECT_TRUE(nibblas::test::gave(call, status, text))
#define EXPECT_INVALID(call, text) EXPECT_STATUS(call, 161002, text)
#define EXPECT_NULL_POINTER(call, name) EXPECT_STATUS(call, 161001, name " is a null pointer")

namespace nibblas::test {

using Shape = std::vector<int64_t>;

template <class First, class Second, class... Arguments>
aclnnStatus run_phases(First first, Second second, const Arguments&... arguments) {
  uint64_t size = 0;
  aclOpExecutor* executor = nullptr;
  const aclnnStatus status = first(arguments..., &size, &executor);
  return status != 0 ? status : second(nullptr, size, executor, nullptr);
}

/// Whether the status is the expected one, and a failure's message holds `text`.
testing::AssertionResult gave(int status, int expected, const char* text);

void for_each_index(const Shape& shape, const std::function<void(const Shape&)>& visit);

/// The value of a code of a floating-point type.
double decode(aclDataType dtype, uint64_t bits);

/// Copies share their memory.
class Data {
 public:
  /// Row-major, with every bit set.
  Data(aclDataType dtype, const Shape& shape);
  /// Random bits, or for a float, few enough that sums of products are exact.
  static Data random(aclDataType dtype, const Shape& shape);
  static Data of(aclDataType dtype, const Shape& shape, const std::vector<uint64_t>& bits);

  /// The same memory, with `axis` and the next exchanged.
  Data swapped(int axis) const;
  /// A copy that starts at an offset, with gaps after each row, and `step` between elements.
  Data padded(int64_t step = 1) const;
  /// A copy in the NZ format.
  Data nz(int64_t c0, aclFormat nz_format = ACL_FORMAT_FRACTAL_NZ) const;

  uint64_t bits(const Shape& index) const;
  void set_bits(const Shape& index, uint64_t bits);
  double value(const Shape& index) const { return decode(dtype, bits(index)); }
  /// In row-major order.
  std::vector<uint64_t> all_bits() const;
  std::vector<uint8_t>& bytes() const { return *bytes_; }

  aclTensor* create() const;
  /// A descriptor that lives as long as this does.
  operator aclTensor*() const;

  aclDataType dtype;
  Shape shape;
  Shape strides;
  Shape storage;
  int64_t offset = 0;
  aclFormat format = ACL_FORMAT_ND;

 private:
  int64_t position(const Shape& index) const;

  std::shared_ptr<std::vector<uint8_t>> bytes_;
  mutable std::vector<std::shared_ptr<aclTensor>> descriptors_;
};

/// Sets NIBBLAS_SOC for a scope.
class OnChip {
 public:
  explicit OnChip(const char* name) { setenv("NIBBLAS_SOC", name, 1); }
  OnChip(const OnChip&) = delete;
  OnChip& operator=(const OnChip&) = delete;
  ~OnChip() { unsetenv("NIBBLAS_SOC"); }
};

}  // namespace nibblas::test
