// What each instruction costs on a core that has the chip to itself, in cycles.
#pragma once

#include "nibblas/ascend_model.h"

namespace nibblas::ascend {

/// The way of one operand from global memory through L1 to L0.
class Feed {
 public:
  Feed(const Kernel& kernel, const Side& side);

  /// The K length of one MTE2 instruction, and how many of them L1 holds.
  int64_t copy_length() const { return copy_length_; }
  int64_t slots() const { return slots_; }
  /// The K length of one copy of scales.
  int64_t scale_length() const { return copy_length_ * side_.scale_factor_k; }

  double copy_cycles(int64_t rows, int64_t length) const;
  /// 0 for a type without scales.
  double scale_copy_cycles(int64_t rows, int64_t length) const;
  /// All the copies of `rows` through K.
  double panel_cycles(int64_t rows) const;
  double panel_bytes(int64_t rows) const;
  /// The lines that a copy touches, over those that it would if its rows were aligned.
  double overfetch() const { return overfetch_; }

  /// MTE1's time for each element of K.
  double load_cycles(int64_t rows) const;

 private:
  const Chip& chip_;
  const InputTraits& type_;
  Side side_;
  int64_t k_;
  int64_t copy_length_;
  int64_t slots_;
  double overfetch_ = 1;
};

/// The costs of one tile's steps.
class StepCosts {
 public:
  StepCosts(const Kernel& kernel, const Feed& a, const Feed& b, int64_t rows, int64_t columns);

  /// For a step of this K length.
  double mte1(int64_t length) const { return mte1_fixed_ + mte1_per_k_ * padded(length); }
  double mac(int64_t length) const { return mac_fixed_ + mac_per_k_ * padded(length); }
  double scalar() const { return scalar_; }
  /// For the whole tile.
  double fixpipe() const { return fixpipe_; }

 private:
  double padded(int64_t length) const {
    return static_cast<double>((length + fractal_ - 1) & -fractal_);
  }

  int64_t fractal_;
  double mte1_fixed_;
  double mte1_per_k_;
  double mac_fixed_;
  double mac_per_k_;
  double scalar_;
  double fixpipe_;
};

int out_bytes(const Problem& problem);

}  // namespace nibblas::ascend
