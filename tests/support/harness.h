#pragma once

#include <gmock/gmock.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <memory>
#include <string>

#include "nibblas/nibblas.h"

#define EXPECT_ERROR(statement, type, text) \
  EXPECT_THAT([&] { statement; }, testing::ThrowsMessage<type>(testing::HasSubstr(text)))

/// Runs a suite once for each instruction set. Those that the CPU lacks are reported as skipped.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define ON_EVERY_ISA(suite)                                                       \
  class suite : public nibblas::test::IsaTest {};                                 \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::ValuesIn(nibblas::test::kBuiltIsas), \
                           [](const auto& test) { return std::string(name(test.param)); })

// NOLINTEND(bugprone-macro-parentheses)

namespace nibblas::test {

#if defined(__x86_64__)
inline constexpr Isa kBuiltIsas[] = {Isa::portable, Isa::avx2, Isa::avx_vnni, Isa::avx512_vnni,
                                     Isa::avx512_bf16};
#else
inline constexpr Isa kBuiltIsas[] = {Isa::portable, Isa::neon_dot};
#endif

class IsaTest : public testing::TestWithParam<Isa> {
 protected:
  void SetUp() override {
    if (std::ranges::count(supported_isas(), GetParam()) == 0) GTEST_SKIP() << "not on this CPU";
  }

  static Context context(int threads = 0) { return {.threads = threads, .isa = GetParam()}; }
};

/// Address space that takes memory only where it is touched.
inline std::shared_ptr<uint8_t> sparse_memory(int64_t bytes) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  return {static_cast<uint8_t*>(start), [bytes](void* p) { munmap(p, bytes); }};
}

enum class Edge : uint8_t { begin, end };

/// Bytes of 0xFF with a page that faults right at one edge.
inline std::shared_ptr<uint8_t> guarded_memory(int64_t bytes, Edge edge = Edge::end) {
  const int64_t page = sysconf(_SC_PAGESIZE);
  const int64_t usable = (bytes + page - 1) / page * page;
  const std::shared_ptr<uint8_t> whole = sparse_memory(usable + 2 * page);
  uint8_t* const first = whole.get() + page;
  std::memset(first, 0xFF, usable);
  for (uint8_t* guard : {whole.get(), first + usable}) mprotect(guard, page, PROT_NONE);
  return {whole, edge == Edge::begin ? first : first + usable - bytes};
}

class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::string pattern = testing::TempDir() + "nibblas-XXXXXX";
    path_ = mkdtemp(pattern.data());
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() { std::filesystem::remove_all(path_); }

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

}  // namespace nibblas::test
