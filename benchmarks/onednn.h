#pragma once

#include <memory>
#include <string>

#include "nibblas/nibblas.h"

/// Holds oneDNN to the instructions of `isa`. Call it before anything else here.
void limit_onednn_to(nibblas::Isa isa);

std::string onednn_version();

/// oneDNN's matmul at its best: operands expanded and B reordered ahead of time, A in whichever
/// layout it prefers. It runs in bfloat16 where the instructions exist, unless asked not to.
class OnednnMatmul {
 public:
  /// Row-major float32: a is [M, K] and b is [K, N].
  OnednnMatmul(const nibblas::Tensor& a, const nibblas::Tensor& b, bool in_float32 = false);
  ~OnednnMatmul();

  void operator()() const;
  nibblas::DType dtype() const;
  nibblas::TensorView result() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};
