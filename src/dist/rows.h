// A left operand as rows of bytes, which can be copied without knowing what they mean. In a window
// a row is
//
//   [codes, or dense values][scales][nvfp4's global scale][padding to 16 bytes]
//
// so any run of rows is one part, and matmul reads it there through strides.
#pragma once

#include <array>
#include <memory>
#include <optional>

#include "nibblas/dist/operators.h"

namespace nibblas::dist {

struct RowFormat {
  std::optional<Format> format;  ///< Unset if it is dense.
  DType dtype = DType::float32;
  int64_t depth = 0;

  /// The bytes of a row's codes, scales and global scale.
  std::array<int64_t, 3> widths() const;
  /// The bytes of a row in a window.
  int64_t pitch() const;
  /// Makes every rank's format the same.
  void state(Terms& terms) const;

  friend bool operator==(const RowFormat&, const RowFormat&) = default;
};

class Rows {
 public:
  Rows() = default;
  /// Rows in the window's form.
  Rows(const RowFormat& format, const void* memory, int64_t count);
  /// No rows, for checking a product.
  static Rows none(const RowFormat& format) { return {format, &format, 0}; }
  /// The same memory if its rows are contiguous, and otherwise a copy. Requires check_rows().
  static Rows of(const Operand& a, const Context& context);
  /// Checks that `out` can hold these rows.
  static Rows of(const MutableOperand& out, const RowFormat& format, int64_t count,
                 std::string_view what);

  const RowFormat& format() const { return format_; }
  int64_t count() const { return count_; }
  Rows operator[](const Interval& rows) const;
  /// Requires that `columns` start on a block boundary.
  Rows columns(const Interval& columns) const;
  Operand operand() const;

  void copy_row(int64_t row, const Rows& to, int64_t to_row) const;
  void copy_to(const Rows& to, const Context& context) const;

  /// Equal for equal global scales.
  int64_t hash_of_global_scales() const;

 private:
  struct Plane {
    uint8_t* data = nullptr;
    int64_t stride = 0;
  };

  static std::optional<Rows> in_place(const TensorView& view);
  static std::optional<Rows> in_place(const BlockView& view);

  RowFormat format_;
  std::array<int64_t, 3> widths_ = {};
  int64_t count_ = 0;
  std::array<Plane, 3> planes_;
  std::shared_ptr<const void> owner_;
};

/// Rows in the communicator's scratch memory, which has one use in a call.
Rows scratch_rows(Window& window, const RowFormat& format, int64_t count);

}  // namespace nibblas::dist
