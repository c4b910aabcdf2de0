#include <random>

#include "ascend/pipeline.h"
#include "support/harness.h"

namespace nibblas::ascend {
namespace {

using testing::HasSubstr;

// Huawei's MXFP4 sample, whose tiling fills L0A, L0B and L0C exactly.
constexpr Problem kProblem{Input::mxfp4_e1m2, 8192, 8192, 8192};
constexpr CubeTiling kTiling{.cores = 32,
                             .single_m = 2048,
                             .single_n = 1024,
                             .base_m = 256,
                             .base_n = 256,
                             .base_k = 256,
                             .step_ka = 2,
                             .step_kb = 2,
                             .depth_a1 = 4,
                             .depth_b1 = 4};
static_assert(is_legal(kAscend950pr, kProblem, kTiling));
static_assert(check(chip_named("ascend950pr_9579"), kProblem, kTiling).rule == 1);
static_assert(buffers(kProblem, kTiling).l1 == 272 << 10);

using Changes = std::initializer_list<std::pair<std::string_view, std::string_view>>;

Kernel changed(Kernel kernel, Changes changes) {
  for (const auto& [name, value] : changes) set_parameter(kernel, name, value);
  return kernel;
}

Kernel sample(Changes changes = {}) { return changed({kAscend950pr, kProblem, kTiling}, changes); }

/// Tiles dealt round-robin.
Kernel dense(Changes changes = {}) {
  return changed({kAscend950pr,
                  {Input::fp16, 4096, 4096, 4096},
                  {.base_m = 128,
                   .base_n = 256,
                   .base_k = 64,
                   .step_ka = 4,
                   .step_kb = 4,
                   .depth_a1 = 8,
                   .depth_b1 = 8}},
                 changes);
}

std::string verdict(const Kernel& kernel) {
  return to_string(check(kernel.chip, kernel.problem, kernel.tiling));
}

TEST(AscendRules, EachRefusesJustPastItsLimit) {
  struct Edge {
    Kernel legal;
    Kernel illegal;
    std::string_view error;
  };
  const Kernel narrow =
      dense({{"chip", "ascend910b1"}, {"base", "16x256x16"}, {"bias-dtype", "fp32"}});
  const Kernel short_k = dense({{"k", "256"}, {"step-m", "2"}});
  const Kernel short_mx = sample({{"k", "1024"}, {"mx-type-para", "0x01020102"}});
  const Kernel long_rows = dense({{"chip", "ascend910b1"}, {"k", "65535"}});
  const Kernel fp8 = dense({{"dtype", "fp8"}, {"base", "128x256x48"}, {"k", "384"}});
  const Edge edges[] = {
      {sample(), sample({{"cores", "33"}}),
       "rule 1 (ranges): usedCoreNum is 33, and must be 1 to 32"},
      {sample({{"cores", "16"}, {"passes", "2"}}), sample({{"cores", "31"}}),
       "32 single-core blocks exceed usedCoreNum 31"},
      {sample({{"iterate-order", "1"}}), sample({{"iterate-order", "2"}}), "iterateOrder is 2"},
      {dense({{"db-l0c", "2"}}), dense({{"db-l0c", "3"}}), "dbL0C is 3"},
      {sample(), sample({{"chip", "ascend910b1"}}), "does not multiply mxfp4_e1m2"},
      {sample({{"m", "2048"}}), sample({{"m", "2047"}}),
       "rule 2 (single-core block): singleCoreM 2048 exceeds M 2047"},
      {sample({{"n", "1024"}}), sample({{"n", "1022"}}), "singleCoreN 1024 exceeds N 1022"},
      {sample({{"single-core", "2048x1024x8192"}}), sample({{"single-core", "2048x1024x4096"}}),
       "singleCoreK 4096"},
      {sample({{"base", "240x256x256"}}), sample({{"base", "248x256x256"}}),
       "rule 3 (base alignment): baseM 248"},
      {sample({{"base", "256x256x192"}}), sample({{"base", "256x256x224"}}),
       "baseK 224 is not a multiple of 64"},
      {fp8, changed(fp8, {{"trans-b", "1"}}), "baseK 48 is not a multiple of 32"},
      {sample(), sample({{"base", "272x128x256"}}), "takes 69632 bytes, and L0A has 65536"},
      {sample({{"base", "128x272x256"}, {"db-l0b", "1"}}), sample({{"base", "128x272x256"}}),
       "L0B has 65536"},
      {sample(), sample({{"db-l0c", "2"}}),
       "rule 4 (L0 capacity): baseM x baseN with dbL0C 2 takes 524288 bytes"},
      {narrow, changed(narrow, {{"base", "16x272x16"}}),
       "rule 5 (bias table): the bias of baseN 272 takes 1088 bytes"},
      {sample({{"depth-a1", "2"}}), sample({{"depth-a1", "6"}}),
       "rule 6 (L1 depth): depthA1 6 must be stepM 1 x stepKa 2"},
      {dense({{"base", "256x256x64"}}), dense({{"base", "256x256x64"}, {"bias-dtype", "fp16"}}),
       "rule 7 (L1 capacity): depthA1 and depthB1, with scales and bias, take 524800 bytes"},
      {sample({{"mx-type-para", "0x01011010"}}),
       sample({{"mx-type-para", "0x01011010"}, {"bias-dtype", "fp32"}}), "rule 7"},
      {short_k, changed(short_k, {{"k", "272"}}), "rule 8 (MDL steps): stepM 2 must be 1"},
      {dense({{"step-ka", "3"}, {"depth-a1", "6"}, {"template", "norm"}}),
       dense({{"step-ka", "3"}, {"depth-a1", "6"}}),
       "rule 9 (MDL chunks): stepKa and stepKb cut K into 22 and 16 chunks"},
      {sample(), sample({{"mx-type-para", "0x01010100"}}),
       "rule 10 (mxTypePara): scaleFactorKa is 0"},
      {sample(), sample({{"mx-type-para", "0x80010101"}}), "scaleFactorN is 128"},
      {sample({{"template", "norm"}}),
       sample({{"template", "norm"}, {"mx-type-para", "0x01010102"}}),
       "only on MX types under MDL"},
      {short_mx, changed(short_mx, {{"mx-type-para", "0x01020101"}}),
       "scaleFactorM 2 needs a scale chunk that spans K 1024, and it spans 512"},
      {short_mx, changed(short_mx, {{"mx-type-para", "0x01010301"}}),
       "scaleFactorKb 3 makes a scale chunk of 1536"},
      {sample({{"n", "8191"}, {"trans-b", "1"}}), sample({{"n", "8191"}}),
       "rule 11 (MX operands): the contiguous axis of B has odd length 8191"},
      {sample({{"k", "8160"}}), sample({{"k", "8160"}, {"a-on-chip", "1"}}),
       "even number of scale blocks, not 255"},
      {dense({{"nz-b", "1"}, {"m", "4095"}}), dense({{"nz-b", "1"}, {"n", "4095"}}),
       "rule 12 (NZ operands): B is NZ, so its size 4095"},
      {dense({{"nz-a", "1"}, {"k", "4080"}}), dense({{"nz-a", "1"}, {"k", "4088"}}),
       "K 4088 must be a multiple of 16"},
      {long_rows, changed(long_rows, {{"k", "65536"}}),
       "rule 13 (row length): a row of A has 65536 elements"},
      {changed(long_rows, {{"n", "65536"}, {"intrinsics-check", "1"}}),
       changed(long_rows, {{"n", "65536"}}), "a row of B"},
  };
  for (const auto& [legal, illegal, error] : edges) {
    EXPECT_EQ(verdict(legal), "legal") << error;
    EXPECT_THAT(verdict(illegal), HasSubstr(error));
  }
}

TEST(AscendModel, GivesTheSamplesFigures) {
  const Prediction first = predict(sample());
  const Prediction second = predict(sample({{"mx-type-para", "0x01010404"}}));
  EXPECT_EQ(first.buffers.transfer, 136 << 10);
  EXPECT_EQ(second.buffers.transfer, 160 << 10);
  EXPECT_EQ(second.buffers.l1, 320 << 10);
  EXPECT_EQ(first.scale_transfers, 16);
  EXPECT_EQ(second.scale_transfers, 4);
  EXPECT_NEAR(first.peak_us, 635.5, 0.05);
  EXPECT_NEAR(first.task_us / second.task_us, 1.075, 0.025);
  EXPECT_EQ(first.bottleneck, "mte2");
  EXPECT_EQ(second.bottleneck, "mac");
  EXPECT_EQ(advise(sample())->parameter, "mxTypePara");
  // Each of 32 x 32 tiles reads 512 rows of 4096 code bytes and 256 scale bytes.
  EXPECT_EQ(first.read_bytes, 1024.0 * 512 * 4352);
}

TEST(AscendModel, StagesRunInSeriesWithoutDoubleBuffers) {
  Kernel kernel = dense({{"m", "128"},
                         {"n", "256"},
                         {"step-ka", "1"},
                         {"step-kb", "1"},
                         {"depth-a1", "1"},
                         {"depth-b1", "1"}});
  Constants& constants = kernel.chip.constants;
  constants.sync_cycles = constants.startup_us = constants.launch_us = 0;
  const Prediction p = predict(kernel);
  // Only the cube overlaps the copies, apart from the last of its 64 steps.
  EXPECT_NEAR(p.task_us, p.mte2_us + p.mte1_us + p.mac_us / 64 + p.fixpipe_us, 1e-6);
  EXPECT_LT(predict(changed(kernel, {{"depth-a1", "2"}, {"depth-b1", "2"}})).task_us,
            0.85 * p.task_us);
}

TEST(AscendModel, UnitFlagOrASecondL0cHidesFixpipe) {
  const Kernel kernel = dense({{"dtype", "fp32"}, {"base", "128x256x32"}, {"k", "256"}});
  const Prediction plain = predict(kernel);
  for (const Kernel& other :
       {changed(kernel, {{"unit-flag", "1"}}), changed(kernel, {{"db-l0c", "2"}})}) {
    EXPECT_NEAR(plain.task_us - predict(other).task_us, plain.fixpipe_us, 0.1 * plain.fixpipe_us);
  }
}

TEST(AscendModel, L2KeepsWhatFits) {
  Kernel kernel = dense();
  const Prediction roomy = predict(kernel);
  EXPECT_LT(roomy.missed_bytes, 1.1 * 2 * 4096 * 4096 * 2);
  EXPECT_GE(roomy.missed_bytes, 2 * 4096 * 4096 * 2);
  kernel.chip.l2_bytes = 8 << 20;
  const Prediction tight = predict(kernel);
  EXPECT_GT(tight.missed_bytes, 2 * roomy.missed_bytes);
  EXPECT_GT(tight.mte2_us, roomy.mte2_us);
}

TEST(AscendModel, APanelThatL1HoldsIsCopiedOnce) {
  const Kernel kernel = dense({{"m", "128"}, {"k", "256"}, {"single-core", "128x4096"}});
  EXPECT_EQ(predict(kernel).read_bytes, (128 + 4096) * 256 * 2);
  EXPECT_EQ(predict(changed(kernel, {{"k", "1024"}})).read_bytes, (16 * 128 + 4096) * 1024 * 2);
  EXPECT_EQ(predict(changed(kernel, {{"b-on-chip", "1"}})).read_bytes, 128 * 256 * 2);
}

TEST(AscendModel, TheSlowestCoreSetsTheTask) {
  const Kernel kernel =
      dense({{"m", "4224"}, {"n", "256"}, {"dtype", "fp32"}, {"base", "128x256x32"}});
  const Prediction uneven = predict(kernel);  // 33 tiles on 32 cores
  EXPECT_NEAR(uneven.task_us / uneven.aicore_us, 64.0 / 33, 0.05);
  EXPECT_LT(predict(changed(kernel, {{"split-tail", "1"}})).task_us, 0.55 * uneven.task_us);
}

TEST(AscendModel, EachGroupHasItsOwnWeightsAndTiles) {
  const Kernel whole = dense({{"m", "512"}, {"n", "1024"}, {"k", "512"}});
  const Prediction plain = predict(whole);
  EXPECT_EQ(predict(changed(whole, {{"group-sizes", "0,512,0"}})).task_us, plain.task_us);

  const Kernel grouped = changed(whole, {{"group-sizes", "129,0,2x128,127"}});
  const Prediction p = predict(grouped);
  EXPECT_EQ(p.busy_cores, 5 * 4);
  EXPECT_EQ(p.missed_bytes, (512 + 4 * 1024) * 512 * 2);
  EXPECT_EQ(p.read_bytes, (4 * 512 + 5 * 1024) * 512 * 2);
  EXPECT_THAT(to_flags(propose(grouped)), HasSubstr("--group-sizes 129,0,2x128,127 "));

  EXPECT_EQ(predict(changed(whole, {{"group-sizes", "512x1,512x0"}})).busy_cores, 32);
  EXPECT_ERROR(changed(whole, {{"group-sizes", "512x1,513x0"}}), ValueError, "at most 1024 groups");
  EXPECT_ERROR(propose(changed(whole, {{"group-sizes", "511"}})), ValueError, "511 rows in all");
  EXPECT_ERROR(predict(changed(whole, {{"group-sizes", "-1,513"}})), ValueError, "has -1 rows");
  EXPECT_ERROR(predict(changed(grouped, {{"single-core", "128x1024"}})), ValueError, "round-robin");
  EXPECT_ERROR(predict(changed(grouped, {{"nz-a", "1"}})), ValueError, "must be ND");
}

TEST(AscendModel, Fp4WeightsUnderFp8HalveOnlyTheirTraffic) {
  const Kernel wide = dense({{"dtype", "mxfp8"}, {"m", "16"}, {"n", "65536"}, {"trans-b", "1"}});
  const Kernel mixed = changed(wide, {{"dtype", "a8w4"}});
  const Prediction p = predict(mixed);
  const Prediction q = predict(wide);
  EXPECT_EQ(q.read_bytes - p.read_bytes, 65536 * 4096 / 2);
  EXPECT_EQ(p.buffers.l1, q.buffers.l1);
  EXPECT_EQ(p.peak_us, q.peak_us);
  EXPECT_EQ(p.mte1_us, q.mte1_us);
  EXPECT_LT(p.task_us, 0.8 * q.task_us);
  EXPECT_THAT(verdict(changed(mixed, {{"k", "4095"}})), HasSubstr("axis of B has odd length"));
}

TEST(AscendModel, SchedulesCoverTheOutputAndPipesNeverOverlap) {
  std::mt19937 random(7);
  const auto draw = [&](int64_t most) { return static_cast<int64_t>(random() % most) + 1; };
  for (int trial = 0; trial < 30; ++trial) {
    const Input input = std::array{Input::mxfp4, Input::int8, Input::bf16}[trial % 3];
    Kernel given{kAscend950dt,
                 {input, draw(900), 2 * draw(500), 2 * draw(700)},
                 {.base_m = 16 * draw(8), .base_n = 16 * draw(8), .base_k = 64}};
    if (trial % 2 == 0) {
      given.tiling.single_m = ceil_div(given.problem.m, draw(8));
      given.tiling.single_n = ceil_div(given.problem.n, draw(8));
      given.tiling.passes = 2;
      given.tiling.iterate_order = draw(2) - 1;
    } else {
      given.tiling.split_tail = trial % 4 == 1;
    }
    const Kernel kernel = propose(given);
    SCOPED_TRACE(to_flags(kernel));
    int64_t area = 0;
    for (const auto& tiles : make_schedule(kernel)) {
      for (const Tile& tile : tiles) area += tile.rows * tile.columns;
    }
    EXPECT_EQ(area, kernel.problem.m * kernel.problem.n);
    const Prediction p = predict(kernel);
    EXPECT_GT(p.aicore_us, std::max({p.peak_us, p.mac_us, p.mte1_us, p.mte2_us, p.fixpipe_us}));
    EXPECT_GT(p.task_us, p.aicore_us);
    std::array<double, 5> free_at = {};
    for (const Event& event : trace_slowest_core(kernel)) {
      ASSERT_GE(event.begin, std::exchange(free_at[event.pipe], event.end));
    }
  }
}

TEST(AscendModel, ProposalsKeepWhatIsGiven) {
  EXPECT_EQ(propose(sample()).tiling, kTiling);
  const Kernel open{
      kAscend950pr, {Input::mxfp4, 2048, 2048, 2048}, {.cores = 16, .unit_flag = false}};
  const Kernel proposed = propose(open);
  EXPECT_EQ(proposed.tiling.cores, 16);
  EXPECT_EQ(proposed.tiling.unit_flag, false);
  EXPECT_EQ(proposed.tiling.base_m * proposed.tiling.base_n, 256 * 256);
  EXPECT_ERROR(propose(changed(open, {{"base", "512x256x64"}})), ValueError, "rule 4");
}

TEST(AscendModel, RefusesWhatIsTooLargeOrMalformed) {
  EXPECT_ERROR(predict(dense({{"m", "2147483647"}, {"n", "2147483647"}})), ValueError,
               "at most 1048576");
  EXPECT_ERROR(predict(dense({{"k", "2147483647"}})), ValueError, "steps on one core");
  EXPECT_ERROR(propose(dense({{"step-m", "9223372036854775807"}})), ValueError, "stepM is");
  EXPECT_ERROR(predict(dense({{"chip", "ascend960pr"}})), ValueError, "not published");
  EXPECT_ERROR(predict({}), ValueError, "M is 0");
  EXPECT_ERROR(dense({{"step-ka", "0"}}), ValueError, "rule 1");
  EXPECT_ERROR(dense({{"base", "16x16"}}), ValueError, "3 numbers");
  EXPECT_ERROR(dense({{"steps", "1"}}), ValueError, "unknown parameter");
}

}  // namespace
}  // namespace nibblas::ascend
