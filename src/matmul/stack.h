#pragma once

#include <memory>
#include <vector>

#include "core/views.h"
#include "matmul/source.h"
#include "nibblas/matmul.h"

namespace nibblas {

/// How far an operand's parts move with one step along a batch axis.
struct StackStep {
  int64_t elements = 0;
  int64_t scales = 0;
  int64_t globals = 0;
  int64_t panels = 0;

  friend bool operator==(const StackStep&, const StackStep&) = default;
};

/// An operand as a stack of matrices.
struct Stack {
  Source first;
  Dims shape;                    ///< As the caller sees it.
  std::vector<StackStep> steps;  ///< For each batch axis. Along one of extent 1, all are 0.
};

struct Prepacked::Storage {
  Stack stack;
  std::shared_ptr<void> memory;
  int64_t bytes = 0;
};

void advance(Source& source, const StackStep& step, int64_t count);

/// Checks that the operand suits its side, and lies apart from `out`.
Stack make_stack(const Operand& operand, Side side, const Footprint& out = {});

}  // namespace nibblas
