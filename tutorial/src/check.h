// For the two checkers. Every rank can draw every rank's operands, so each checks its result alone.
#pragma once

#include <cstdio>
#include <cstring>
#include <print>

#include "tutorial.h"

namespace tutorial {

/// Different on every rank and for every seed: equal inputs would hide a misplaced part.
struct Inputs {
  Inputs(int64_t m, int64_t n, int64_t k, int rank, int seed)
      : stored(draw_operands({Format::mxfp4, {m, k}}, {Format::mxfp4, {n, k}}, SampleData::wide,
                             1000 * seed + rank, {.threads = 1})),
        a(stored.a),
        b(BlockView(stored.b).transposed()) {}

  Tensor product() const {
    Tensor result(DType::float32, {a.shape()[0], b.shape()[1]});
    matmul(a, b, result, {}, {.threads = 1});
    return result;
  }

  SampleOperands stored;
  BlockView a;
  BlockView b;
};

/// It starts as NaNs, so that an element that is never written shows.
inline Tensor blank(int64_t rows, int64_t columns) {
  Tensor result(DType::float32, {rows, columns});
  std::memset(result.data, 0xFF, result.bytes());
  return result;
}

/// Collective. The elements that differ, on all ranks together.
inline long long count_wrong(const TensorView& actual, const TensorView& expected) {
  long long wrong = compare(actual, expected).misses;
  MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_LONG_LONG, MPI_SUM, MPI_COMM_WORLD);
  return wrong;
}

/// Runs a checker between MPI_Init and MPI_Finalize, and returns the exit status.
template <class Check>
int run_checker(Check check) {
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  bool passed = false;
  try {
    passed = check();
  } catch (const std::exception& error) {
    std::printf("rank %d: %s\n", rank, error.what());
  }
  if (rank == 0) std::puts(passed ? "PASSED" : "FAILED");
  std::fflush(stdout);
  MPI_Finalize();
  return passed ? 0 : 1;
}

}  // namespace tutorial
