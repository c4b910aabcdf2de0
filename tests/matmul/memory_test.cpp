#include <sys/resource.h>

#include "matmul/plan.h"
#include "support/operands.h"

namespace nibblas::test {
namespace {

TEST(MatmulMemory, APrepackedOperandStaysNearTheSizeOfItsInput) {
  for (const int64_t k : {0, 1, 31, 33, 64, 330, 2880}) {
    for (const int64_t n : {0, 1, 15, 17, 145, 161, 1024}) {
      for (const BlockSpec& spec :
           {BlockSpec{Format::mxfp4, {k, n}, 0}, BlockSpec{Format::mxfp4, {n, k}, 1}}) {
        const BlockTensor owner(spec);
        std::memset(owner.codes.data, 0, spec.code_bytes());
        std::memset(owner.scales, 0, spec.scale_bytes());
        const BlockView b = owner;
        const Prepacked packed = pack(spec.axis == 0 ? b : b.transposed());
        EXPECT_EQ(packed.shape(), (Dims{k, n}));
        EXPECT_LE(10 * packed.bytes(), 11 * (spec.code_bytes() + spec.scale_bytes()))
            << k << " x " << n;
      }
    }
  }
}

Problem problem_of(Compute compute, int64_t m, int64_t n, int64_t k, bool k_inner = true) {
  const Format format = compute == Compute::int8_exact ? Format::mxfp4 : Format::mxint8;
  const auto source = [&](int64_t rows) {
    const BlockSpec spec{format, k_inner ? Dims{rows, k} : Dims{k, rows}, k_inner ? 1 : 0};
    const TensorView dense(nullptr, DType::float32, spec.shape);
    return Source{compute >= Compute::float32 && rows == n
                      ? as_matrix(dense, spec.axis)
                      : as_matrix(BlockView(spec, nullptr, nullptr), "x")};
  };
  return {source(m), source(n), compute};
}

TEST(MatmulMemory, DefaultTilesFitTheScratchLimitForAnyShapeAndThreadCount) {
  Random random(1);
  const auto size = [&] { return int64_t{random.between(1, 1000)} << random.between(0, 16); };
  for (int i = 0; i < 20000; ++i) {
    const Compute compute =
        random.among({Compute::int8_exact, Compute::int8, Compute::float32, Compute::float64});
    const Problem whole = problem_of(compute, random.coin() ? size() : random.between(1, 40),
                                     size(), size(), random.coin());
    const int threads = random.among({1, 2, 7, 8, 9, 64, 192, 1024});
    const Plan plan({&whole, 1}, {}, {.threads = threads});
    ASSERT_LE(plan.workers(), threads);
    ASSERT_LE(plan.workers() * plan.scratch_per_worker(),
              kSharedScratch / 2 + threads * kScratchPerThread);
  }
}

TEST(MatmulMemory, ATilingOverTheScratchLimitIsRefused) {
  const Problem whole = problem_of(Compute::int8_exact, 8192, 8192, 8192);
  EXPECT_ERROR(Plan({&whole, 1}, Tiling{8192, 8192, 1024}, {}), ValueError, "scratch memory");
}

int64_t peak_resident_bytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * 1024;
}

TEST(MatmulMemory, OperandsLargerThanTheScratchLimitAreNotCopied) {
  // 48 rows that all point at one make 384 MiB of codes out of 8.
  constexpr int64_t kDepth = int64_t{1} << 24;
  const Stored row(constant_matrix(Element::e2m1, 1, kDepth, kHalf));
  BlockView a = row.as_a();
  a.codes.shape[0] = 48;
  a.codes.strides[0] = a.scale_strides[0] = 0;

  const int64_t before = peak_resident_bytes();
  const Tensor out = multiply(a, a.transposed(), {.threads = 2}, {.tiling = Tiling{16, 16, 1024}});
  EXPECT_LT(peak_resident_bytes() - before, kSharedScratch);
  EXPECT_TRUE(same_bits(out, std::vector(size_t{48} * 48, 0x1p22F)));
}

}  // namespace
}  // namespace nibblas::test
