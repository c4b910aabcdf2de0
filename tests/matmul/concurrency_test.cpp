#include <sys/wait.h>

#include <atomic>
#include <thread>

#include "support/operands.h"

namespace nibblas::test {
namespace {

class MatmulConcurrency : public testing::Test {
 protected:
  bool product_is_right(const Context& context) const {
    return same_bits(multiply(a_.as_a(), packed_, context, {.tiling = Tiling{16, 48, 256}}),
                     expected_);
  }

 private:
  const Matrix left_ = Random(1).matrix(Element::e2m1, 96, 512, 120, 127);
  const Matrix right_ = Random(2).matrix(Element::e1m2, 160, 512, 120, 127);
  const Stored a_{left_};
  const Prepacked packed_ = pack(Stored(right_).as_b());
  const std::vector<float> expected_ = reference::product(left_, right_);
};

TEST_F(MatmulConcurrency, SeveralThreadsCallAtOnce) {
  std::atomic<int> right = 0;
  {
    std::vector<std::jthread> callers;
    for (int threads = 1; threads <= 4; ++threads) {
      callers.emplace_back([&, threads] {
        for (int i = 0; i < 10; ++i) right += product_is_right({.threads = threads}) ? 1 : 0;
      });
    }
  }
  EXPECT_EQ(right, 40);
}

TEST_F(MatmulConcurrency, AForkedChildAndItsParentBothGoOn) {
  ASSERT_TRUE(product_is_right({.threads = 3}));
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(product_is_right({.threads = 3}) ? 0 : 1);
  }
  EXPECT_TRUE(product_is_right({.threads = 3}));
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST_F(MatmulConcurrency, TheHookRunsOnlyOnTheCallingThreadAndMayMultiply) {
  const auto caller = std::this_thread::get_id();
  int calls = 0;
  const auto hook = [&] {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    if (calls++ == 0) {
      EXPECT_TRUE(product_is_right({}));
    }
  };
  EXPECT_TRUE(product_is_right({.threads = 1, .between_tiles = hook}));
  EXPECT_GE(calls, 6 * 4);
  calls = 0;
  EXPECT_TRUE(product_is_right({.threads = 3, .between_tiles = hook}));
}

TEST_F(MatmulConcurrency, AThrowingHookStopsTheProduct) {
  int calls = 0;
  const auto interrupt = [&] {
    ++calls;
    throw std::runtime_error("interrupted");
  };
  EXPECT_ERROR(product_is_right({.threads = 1, .between_tiles = interrupt}), std::runtime_error,
               "interrupted");
  EXPECT_EQ(calls, 1);
  EXPECT_TRUE(product_is_right({.threads = 3}));
}

}  // namespace
}  // namespace nibblas::test
