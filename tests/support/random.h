#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>

namespace nibblas::test {

class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  uint64_t bits() { return engine_(); }
  int between(int low, int high) { return low + static_cast<int>(bits() % (high - low + 1)); }
  bool coin() { return between(0, 1) == 1; }
  template <class T>
  T among(std::initializer_list<T> choices) {
    return choices.begin()[bits() % choices.size()];
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace nibblas::test
