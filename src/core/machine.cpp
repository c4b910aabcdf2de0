#include "nibblas/machine.h"

#include <omp.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "core/cgroup.h"
#include "core/names.h"

namespace nibblas {
namespace {

constexpr Named kIsas[] = {{"portable"},    {"avx2"},     {"avx_vnni"},
                           {"avx512_vnni"}, {"neon_dot"}, {"avx512_bf16"}};

std::vector<Isa> detect_isas() {
  std::vector<Isa> isas;
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("f16c")) {
    if (__builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
      if (__builtin_cpu_supports("avx512bf16")) isas.push_back(Isa::avx512_bf16);
      isas.push_back(Isa::avx512_vnni);
    }
    if (__builtin_cpu_supports("avxvnni")) isas.push_back(Isa::avx_vnni);
    isas.push_back(Isa::avx2);
  }
#else
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) isas.push_back(Isa::neon_dot);
#endif
  isas.push_back(Isa::portable);
  return isas;
}

}  // namespace

std::string_view name(Isa isa) { return row_of(kIsas, isa).name; }
Isa parse_isa(std::string_view text) { return parse_name<Isa>(kIsas, text, "instruction set"); }

const std::vector<Isa>& supported_isas() {
  static const std::vector<Isa> isas = detect_isas();
  return isas;
}

int available_threads() {
  static const int quota = cgroup_cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup");
  return std::min({quota, omp_get_num_procs(), omp_get_max_threads()});
}

std::string cpu_name() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const size_t colon = line.find(": ");
    if (colon == std::string::npos) continue;
    if (line.starts_with("model name")) return line.substr(colon + 2);
    if (line.starts_with("CPU part")) return "AArch64 part " + line.substr(colon + 2);
  }
  return "unknown CPU";
}

int64_t l2_cache_bytes() {
  // glibc does not know it on AArch64, where 1 MiB is the usual size in servers.
  static const int64_t reported = sysconf(_SC_LEVEL2_CACHE_SIZE);
  return reported > 0 ? reported : int64_t{1} << 20;
}

std::string_view version() { return NIBBLAS_VERSION; }

}  // namespace nibblas
