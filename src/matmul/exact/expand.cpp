// Packed panels (matmul/packed.h) to int8 panels (matmul/kernels/exact_kernel.h). A 32-bit lane is
// one row in both, so nothing moves between lanes: the low nibbles of a packed line become one int8
// line and the high nibbles the next.
//
// Codes are looked up as value + largest, which is never negative. So one 32-bit shift folds a
// scale into four bytes at once, and a block's eight lines can be summed in bytes.

#include "matmul/exact/expand.h"

#include "simd/dispatch.h"
#include "simd/unroll.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "matmul/exact/expand.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "matmul/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {
namespace {

using V = WordVec;
constexpr Words d;
constexpr hn::Repartition<uint8_t, Words> d8;
constexpr hn::Repartition<uint16_t, Words> d16;
constexpr hn::Rebind<uint8_t, Words> narrow;
constexpr hn::RebindToFloat<Words> df;

/// Sets each row's lowest and highest scale, and returns the largest span.
int find_scale_range(const uint8_t* scales, int blocks, ExpandedPanel& to) {
  const hn::Full128<uint8_t> rows;
  const auto one = hn::Set(rows, 1);
  auto lowest = hn::Set(rows, kNoScale);
  auto above = hn::Zero(rows);  // one more than the highest, which wraps kNoScale to 0
  for (int block = 0; block < blocks; ++block) {
    const auto line = hn::LoadU(rows, scales + block * kPanelRows);
    lowest = hn::Min(lowest, line);
    above = hn::Max(above, hn::Add(line, one));
  }
  hn::StoreU(lowest, rows, to.lowest);
  hn::StoreU(hn::SaturatedSub(above, one), rows, to.highest);
  int span = 0;
  for (int row = 0; row < kPanelRows; ++row)
    span = std::max(span, to.highest[row] - to.lowest[row]);
  return span;
}

void find_shifted_blocks(const uint8_t* scales, int blocks, int foldable, ExpandedPanel& to) {
  const hn::Full128<uint8_t> rows;
  const auto limit = hn::SaturatedAdd(hn::LoadU(rows, to.lowest), hn::Set(rows, foldable + 1));
  for (int block = 0; block < blocks; ++block) {
    const auto above = hn::Add(hn::LoadU(rows, scales + block * kPanelRows), hn::Set(rows, 1));
    const bool fits = hn::AllTrue(rows, hn::Eq(hn::SaturatedSub(above, limit), hn::Zero(rows)));
    to.shifted.words[block / 64] |= uint64_t{!fits} << block % 64;
  }
}

/// One block of one vector of rows.
struct Block {
  V words[4];
  V shift;  ///< Capped at 31, which already rules the integer tiers out.
  V fold;   ///< The part of it that the values take in.
};

/// Walks one vector of rows through a panel, and gathers their statistics on the way.
class RowReader {
 public:
  RowReader(const PackedPanels& from, int lane, int foldable, ExpandedPanel& to)
      : codes_(from.lines() + lane),
        scales_(from.scales + lane),
        scales_out_(to.scales + lane),
        foldable_(hn::Set(d, foldable)),
        lowest_(hn::PromoteTo(d, hn::LoadU(narrow, to.lowest + lane))),
        squares_(hn::Zero(df)) {}

  HWY_INLINE Block read(int64_t index) {
    const uint32_t* words = codes_ + 4 * index * kPanelRows;
    const auto line = [&](int i) HWY_ATTR { return hn::Load(d, words + i * kPanelRows); };
    const V scale = hn::PromoteTo(d, hn::LoadU(narrow, scales_ + index * kPanelRows));
    const auto is_void = hn::Eq(scale, hn::Set(d, kNoScale));
    const V shift = hn::IfThenZeroElse(is_void, hn::Min(hn::Sub(scale, lowest_), hn::Set(d, 31)));
    const V fold = hn::Min(shift, foldable_);
    hn::StoreU(hn::U8FromU32(hn::Sub(scale, fold)), narrow, scales_out_ + index * kPanelRows);
    const V power_of_four = hn::Add(hn::ShiftLeft<24>(shift), hn::Set(d, 127 << 23));
    squares_ = hn::Add(squares_, hn::BitCast(df, power_of_four));
    return {{line(0), line(1), line(2), line(3)}, shift, fold};
  }

  void summarize(int largest, ExpandedPanel& to) const {
    const auto block_bound = static_cast<float>(kBlock * largest * largest);
    const float norm_squared = block_bound * hn::GetLane(hn::MaxOfLanes(df, squares_));
    to.bounds.norm_squared = std::max(to.bounds.norm_squared, norm_squared);
  }

 private:
  const uint32_t* codes_;
  const uint8_t* scales_;
  uint8_t* scales_out_;
  V foldable_;
  V lowest_;
  hn::Vec<hn::RebindToFloat<Words>> squares_;
};

/// Writes eight lines of finish(raised values), and returns the raised values summed into the two
/// 16-bit halves of each lane.
template <class Finish>
HWY_INLINE V write_lines(const V (&words)[4], hn::Vec<hn::Repartition<uint8_t, Words>> table,
                         uint32_t* to, Finish finish) {
  V total = hn::Zero(d);
  NIBBLAS_UNROLL
  for (int line = 0; line < 8; ++line) {
    const V raised = as_words(look_up_nibbles(table, words[line / 2], line % 2 == 1));
    hn::Store(finish(raised), d, to + line * kPanelRows);
    total = hn::Add(total, raised);
  }
  const V mask = hn::Set(d, 0x00FF00FF);
  return hn::Add(hn::And(total, mask), hn::And(hn::ShiftRight<8>(total), mask));
}

HWY_INLINE V add_bytes(V a, V b) {
  return hn::BitCast(d, hn::Add(hn::BitCast(d8, a), hn::BitCast(d8, b)));
}

template <Side kSide>
HWY_INLINE void expand_blocks(const Expander& expander, RowReader& reader, int blocks,
                              const Int8Panel& to) {
  const auto table = hn::LoadDup128(d8, expander.raised);
  const auto bias = hn::Set(d8, kSide == Side::left ? expander.a_bias : 0);
  const V largest = hn::BitCast(d, hn::Set(d8, expander.largest));
  const V block_excess = hn::Set(d, kBlock * expander.largest);
  const V a_bias = hn::Set(d, expander.a_bias);
  V total_correction = hn::Zero(d);

  for (int64_t index = 0; index < blocks; ++index) {
    const Block block = reader.read(index);
    const V fold = block.fold;
    const V offset = hn::BitCast(d, hn::Sub(bias, hn::BitCast(d8, hn::Shl(largest, fold))));
    const V halves =
        write_lines(block.words, table, to.lines + index * 8 * kPanelRows,
                    [&](V raised) HWY_ATTR { return add_bytes(hn::Shl(raised, fold), offset); });
    uint32_t* terms = to.terms + index * 2 * kPanelRows;
    hn::Store(hn::Sub(block.shift, fold), d, terms);
    if constexpr (kSide == Side::right) {
      const V sum = hn::Add(hn::And(halves, hn::Set(d, 0xFFFF)), hn::ShiftRight<16>(halves));
      const V correction = hn::Mul(hn::Shl(hn::Sub(block_excess, sum), fold), a_bias);
      hn::Store(correction, d, terms + kPanelRows);
      total_correction = hn::Add(total_correction, correction);
    }
  }
  hn::Store(total_correction, d, to.total_correction);
}

template <Side kSide>
HWY_INLINE void expand_pairs(const Expander& expander, RowReader& reader, int blocks,
                             const Int8Panel& to) {
  const auto table = hn::LoadDup128(d8, expander.raised);
  const int bias = kSide == Side::left ? expander.a_bias : 0;
  const V offset = hn::BitCast(d, hn::Set(d8, static_cast<uint8_t>(bias - expander.largest)));
  const auto finish = [&](V raised) HWY_ATTR { return add_bytes(raised, offset); };
  const auto block_excess = hn::Set(d16, kBlock * expander.largest);
  const auto a_bias = hn::Set(d16, expander.a_bias);
  const V zero = hn::Zero(d);

  for (int64_t unit = 0; 2 * unit < blocks; ++unit) {
    const Block x = reader.read(2 * unit);
    const Block y = 2 * unit + 1 < blocks ? reader.read(2 * unit + 1)
                                          : Block{{zero, zero, zero, zero}, zero, zero};
    V low[4];
    V high[4];
    NIBBLAS_UNROLL
    for (int i = 0; i < 4; ++i) {
      low[i] = join_halves(x.words[i], hn::ShiftLeft<16>(y.words[i]));
      high[i] = join_halves(hn::ShiftRight<16>(x.words[i]), y.words[i]);
    }
    uint32_t* lines = to.lines + unit * 16 * kPanelRows;
    const V sums = hn::Add(write_lines(low, table, lines, finish),
                           write_lines(high, table, lines + 8 * kPanelRows, finish));
    uint32_t* terms = to.terms + unit * 2 * kPanelRows;
    hn::Store(join_halves(hn::Shl(hn::Set(d, 1), x.shift), hn::Shl(hn::Set(d, 1 << 16), y.shift)),
              d, terms);
    if constexpr (kSide == Side::right) {
      const auto correction = hn::Mul(hn::Sub(block_excess, hn::BitCast(d16, sums)), a_bias);
      hn::Store(hn::BitCast(d, correction), d, terms + kPanelRows);
    }
  }
}

template <Side kSide, bool kPaired>
void expand(const Expander& expander, const PackedPanels& from, int blocks, ExpandedPanel& to) {
  const int span = find_scale_range(from.scales, blocks, to);
  const int foldable = kPaired ? 0 : foldable_span(expander.largest);
  to.bounds = {.folded = !kPaired && span <= foldable, .span = span};
  to.shifted = {};
  if (!kPaired && span > foldable) find_shifted_blocks(from.scales, blocks, foldable, to);

  for (int lane = 0; lane < kPanelRows; lane += kRowLanes) {
    RowReader reader(from, lane, foldable, to);
    const Int8Panel lanes{to.int8.lines + lane, to.int8.terms + lane,
                          to.int8.total_correction + lane};
    if constexpr (kPaired) {
      expand_pairs<kSide>(expander, reader, blocks, lanes);
    } else {
      expand_blocks<kSide>(expander, reader, blocks, lanes);
    }
    reader.summarize(expander.largest, to);
  }
}

auto choose_expand(Side side, bool paired) {
  if (side == Side::left) return paired ? expand<Side::left, true> : expand<Side::left, false>;
  return paired ? expand<Side::right, true> : expand<Side::right, false>;
}

}  // namespace
}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nibblas {

Expander::Expander(Isa isa, const ExactKernel& kernel, const Minifloat& element, Side side)
    : raised(raised_integers(element).data()),
      largest(raised[0]),
      a_bias(kernel.a_bias),
      expand_(NIBBLAS_DISPATCH(isa, choose_expand)(side, kernel.paired)) {}

}  // namespace nibblas
#endif
