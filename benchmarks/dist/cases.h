#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "nibblas/dist/dist.h"

/// Each rank multiplies m x n x k in MXFP4, into bfloat16.
struct Problem {
  int64_t m;
  int64_t n;
  int64_t k;
  bool prepack = false;
  int rounds = 0;
  int shots = 0;
};

struct Case {
  /// What `unfused` spends in nibblas::matmul.
  std::function<void()> matmul;
  /// That, and MPI's collective.
  std::function<void()> unfused;
  std::function<void()> fused;
  /// Whether the last two gave the same result.
  std::function<bool()> agree;
  /// What one rank sends in MPI's collective.
  int64_t bytes_sent = 0;
};

struct Operator {
  std::string_view name;
  Case (*make)(nibblas::dist::Communicator&, const Problem&);
};

Case dispatch_matmul_case(nibblas::dist::Communicator& comm, const Problem& problem);
Case matmul_combine_case(nibblas::dist::Communicator& comm, const Problem& problem);

/// Each throws ValueError if MPI's collective cannot split the problem evenly.
std::span<const Operator> all_operators();
