#include "dist/rows.h"

#include <cstring>

#include "core/check.h"
#include "core/memory.h"
#include "dist/add.h"
#include "dist/job.h"
#include "nibblas/permute.h"

namespace nibblas::dist {
namespace {

enum PlaneIndex { kCodes, kScales, kGlobal };

/// Formats are told apart from dtypes by their sign.
std::string_view label(int64_t kind) {
  return kind < 0 ? name(static_cast<Format>(~kind)) : name(static_cast<DType>(kind));
}

int64_t kind_of(const RowFormat& row) {
  return row.format ? ~static_cast<int64_t>(*row.format) : static_cast<int64_t>(row.dtype);
}

uint8_t* bytes_at(const void* data) { return static_cast<uint8_t*>(const_cast<void*>(data)); }

}  // namespace

std::array<int64_t, 3> RowFormat::widths() const {
  const int64_t codes = ceil_div(depth * storage_bits(dtype), 8);
  if (!format) return {codes, 0, 0};
  const int64_t blocks = ceil_div(depth, block_size(*format));
  return {codes, blocks * storage_bits(scale_dtype(*format)) / 8, format == Format::nvfp4 ? 4 : 0};
}

int64_t RowFormat::pitch() const {
  int64_t bytes = 0;
  for (const int64_t width : widths()) bytes += round_up(width, 4);
  return round_up(bytes, 16);
}

void RowFormat::state(Terms& terms) const {
  terms.same("the format of the rows that they send", kind_of(*this), label);
}

Rows::Rows(const RowFormat& format, const void* memory, int64_t count)
    : format_(format), widths_(format.widths()), count_(count) {
  const int64_t pitch = format.pitch();
  uint8_t* start = bytes_at(memory);
  for (int i = 0; i < 3; ++i) {
    planes_[i] = {start, pitch};
    if (count > 0) start += round_up(widths_[i], 4);
  }
}

std::optional<Rows> Rows::in_place(const TensorView& view) {
  Rows rows({{}, view.dtype, view.shape[1]}, view.data, 0);
  rows.count_ = view.shape[0];
  if (rows.count_ == 0 || view.shape[1] == 0) return rows;
  const int64_t row_bits = rows.count_ > 1 ? view.strides[0] * storage_bits(view.dtype) : 0;
  if ((view.shape[1] > 1 && view.strides[1] != 1) || row_bits % 8 != 0) return std::nullopt;
  rows.planes_[kCodes].stride = row_bits / 8;
  return rows;
}

std::optional<Rows> Rows::in_place(const BlockView& view) {
  std::optional<Rows> rows = in_place(view.codes);
  const int scale_bytes = storage_bits(scale_dtype(view.format)) / 8;
  const bool has_scale_rows =
      view.layout == ScaleLayout::plain && view.scale_half_stride == 2 &&
      (view.shape()[1] <= block_size(view.format) || view.scale_strides[1] == scale_bytes);
  if (!rows || !has_scale_rows) return std::nullopt;
  rows->format_.format = view.format;
  rows->widths_ = rows->format_.widths();
  rows->planes_[kScales] = {bytes_at(view.scales), view.scale_strides[0]};
  if (const TensorView& global = view.global_scale; view.format == Format::nvfp4)
    rows->planes_[kGlobal] = {bytes_at(global.data),
                              global.shape[0] > 1 ? 4 * global.strides[0] : 0};
  return rows;
}

Rows Rows::of(const Operand& a, const Context& context) {
  const auto copied = [&](const auto& view, auto tensor) {
    permute(view, {0, 1}, tensor, context);
    Rows rows = *in_place(tensor);
    rows.owner_ = std::make_shared<decltype(tensor)>(std::move(tensor));
    return rows;
  };
  if (const auto* dense = std::get_if<TensorView>(&a)) {
    const std::optional<Rows> rows = in_place(*dense);
    return rows ? *rows : copied(*dense, Tensor(dense->dtype, dense->shape));
  }
  const auto& view = std::get<BlockView>(a);
  if (const std::optional<Rows> rows = in_place(view)) return *rows;
  BlockSpec spec{view.format, view.shape()};
  if (view.format == Format::nvfp4) spec.global_scope = GlobalScope::row;
  return copied(view, BlockTensor(spec));
}

Rows Rows::of(const MutableOperand& out, const RowFormat& format, int64_t count,
              std::string_view what) {
  const auto* blocks = std::get_if<MutableBlockView>(&out);
  const std::optional<Rows> rows = std::visit([](const auto& view) { return in_place(view); }, out);
  if (!rows || (blocks != nullptr && blocks->axis != 1))
    fail("{} must have contiguous rows, with any scales along them in the plain layout", what);
  if (kind_of(rows->format_) != kind_of(format)) {
    fail<TypeError>("{} is {}, but the rows are {}", what, label(kind_of(rows->format_)),
                    label(kind_of(format)));
  }
  if (rows->count_ != count || rows->format_.depth != format.depth) {
    fail("{} has shape [{}, {}], but must have shape [{}, {}]", what, rows->count_,
         rows->format_.depth, count, format.depth);
  }
  for (int i = 0; i < 3 && count > 1; ++i) {
    if (std::abs(rows->planes_[i].stride) >= rows->widths_[i]) continue;
    if (i == kGlobal) fail("{} must have a global scale for each row", what);
    fail("{} overlaps itself", what);
  }
  return *rows;
}

Rows Rows::operator[](const Interval& rows) const {
  Rows part = *this;
  part.count_ = rows.size();
  for (int i = 0; i < 3 && part.count_ > 0; ++i) {
    if (widths_[i] > 0) part.planes_[i].data += rows.begin * planes_[i].stride;
  }
  return part;
}

Rows Rows::columns(const Interval& columns) const {
  Rows part = *this;
  part.format_.depth = columns.begin;
  const std::array<int64_t, 3> skipped = part.format_.widths();
  for (const int i : {kCodes, kScales}) part.planes_[i].data += count_ > 0 ? skipped[i] : 0;
  part.format_.depth = columns.size();
  part.widths_ = part.format_.widths();
  return part;
}

Operand Rows::operand() const {
  const auto& [codes, scales, global] = planes_;
  const int64_t stride = count_ > 1 ? codes.stride : round_up(widths_[kCodes], 4);
  const TensorView values(codes.data, format_.dtype, {count_, format_.depth},
                          {stride * 8 / storage_bits(format_.dtype), 1});
  if (!format_.format) return values;
  BlockView view;
  view.format = *format_.format;
  view.axis = 1;
  view.codes = values;
  view.scales = scales.data;
  view.scale_strides = {scales.stride, storage_bits(scale_dtype(view.format)) / 8};
  if (view.format == Format::nvfp4)
    view.global_scale = {global.data, DType::float32, {count_, 1}, {global.stride / 4, 1}};
  return view;
}

void Rows::copy_row(int64_t row, const Rows& to, int64_t to_row) const {
  for (int i = 0; i < 3; ++i) {
    if (widths_[i] == 0) continue;
    std::memcpy(to.planes_[i].data + to_row * to.planes_[i].stride,
                planes_[i].data + row * planes_[i].stride, widths_[i]);
  }
}

void Rows::copy_to(const Rows& to, const Context& context) const {
  for_each_row({count_, format_.pitch() / 4}, 1, context,
               [&](int64_t row, int) { copy_row(row, to, row); });
}

int64_t Rows::hash_of_global_scales() const {
  uint64_t hash = 0;
  for (int64_t row = 0; row < count_ && widths_[kGlobal] > 0; ++row) {
    hash ^= load<uint32_t>(planes_[kGlobal].data + row * planes_[kGlobal].stride);
    hash = std::rotl(hash * 0x9E3779B97F4A7C15, 29);
  }
  return static_cast<int64_t>(hash);
}

Rows scratch_rows(Window& window, const RowFormat& format, int64_t count) {
  return {format, job_of(window).scratch.with_room_for(count * format.pitch()), count};
}

}  // namespace nibblas::dist
