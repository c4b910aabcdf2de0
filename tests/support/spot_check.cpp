// Checks sampled elements of a product in the layout of Ascend's MXFP4 sample against the
// reference: E1M2, A [M, K] with scales [M, K/64, 2], B [K, N] with scales [K/64, N, 2], bf16 out.

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <print>
#include <random>
#include <string>
#include <vector>

#include "support/reference.h"

namespace {

std::vector<uint8_t> read_file(const std::filesystem::path& path) {
  std::vector<uint8_t> bytes(std::filesystem::file_size(path));
  std::ifstream(path, std::ios::binary)
      .read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes));
  return bytes;
}

uint8_t nibble(const std::vector<uint8_t>& bytes, int64_t row, int64_t column, int64_t columns) {
  return bytes.at(row * ((columns + 1) / 2) + column / 2) >> column % 2 * 4 & 15;
}

int check(const std::filesystem::path& folder, int64_t m, int64_t n, int64_t k) {
  constexpr int kSamples = 2000;
  const auto a = read_file(folder / "input/x1_gm.bin");
  const auto b = read_file(folder / "input/x2_gm.bin");
  const auto a_scales = read_file(folder / "input/x1_scale_gm.bin");
  const auto b_scales = read_file(folder / "input/x2_scale_gm.bin");
  const auto out = read_file(folder / "output/output.bin");

  std::mt19937_64 random(1);
  reference::Matrix row(reference::Element::e1m2, 1, k);
  reference::Matrix column = row;
  int wrong = 0;
  for (int sample = 0; sample < kSamples; ++sample) {
    const bool corner = sample < 4;
    const int64_t i = corner ? sample / 2 * (m - 1) : static_cast<int64_t>(random() % m);
    const int64_t j = corner ? sample % 2 * (n - 1) : static_cast<int64_t>(random() % n);
    for (int64_t at = 0; at < k; ++at) {
      row.code(0, at) = nibble(a, i, at, k);
      column.code(0, at) = nibble(b, at, j, n);
    }
    for (int64_t block = 0; block < row.blocks; ++block) {
      row.scale(0, block) = a_scales.at((i * ((k + 63) / 64) + block / 2) * 2 + block % 2);
      column.scale(0, block) = b_scales.at((block / 2 * n + j) * 2 + block % 2);
    }
    const uint32_t actual = out.at(2 * (i * n + j)) | out.at(2 * (i * n + j) + 1) << 8;
    wrong += actual != reference::bfloat16_bits(reference::dot(row, 0, column, 0)) ? 1 : 0;
  }
  std::printf("%d of %d sampled elements equal the MPFR reference, bit for bit\n", kSamples - wrong,
              kSamples);
  return wrong == 0 ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 5) throw std::invalid_argument("usage: nibblas-spot-check FOLDER M N K");
  return check(argv[1], std::stol(argv[2]), std::stol(argv[3]), std::stol(argv[4]));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
