// Finds the parameter to change by asking the model about each of a tiling's neighbours.

#include "ascend/schedule.h"

namespace nibblas::ascend {
namespace {

class Adviser {
 public:
  explicit Adviser(const Kernel& kernel)
      : kernel_(kernel), to_beat_(predict(kernel).task_us * 0.995) {}

  template <class Change>
  void consider(std::string_view parameter, Change change) {
    Kernel other = kernel_;
    change(other.tiling);
    if (other.tiling == kernel_.tiling || !is_legal(other.chip, other.problem, other.tiling) ||
        !can_simulate(other)) {
      return;
    }
    const double task_us = predict(other).task_us;
    if (task_us >= to_beat_) return;
    to_beat_ = task_us;
    best_ = {parameter, other.tiling, task_us};
  }

  /// Tries these fields doubled together, and halved.
  void scale(std::string_view parameter, std::initializer_list<int64_t CubeTiling::*> fields) {
    for (const int64_t halves : {4, 1}) {
      consider(parameter, [&](CubeTiling& t) {
        for (const auto field : fields) t.*field = t.*field * halves / 2;
      });
    }
  }

  const std::optional<Advice>& best() const { return best_; }

 private:
  const Kernel& kernel_;
  double to_beat_;
  std::optional<Advice> best_;
};

}  // namespace

std::optional<Advice> advise(const Kernel& kernel) {
  using T = CubeTiling;
  Adviser adviser(kernel);
  for (const uint32_t factor : {2, 4, 8}) {
    adviser.consider("mxTypePara", [&](T& t) { t.mx_type_para = 0x01010000 | factor * 0x101; });
  }
  adviser.consider("UnitFlag", [](T& t) { t.unit_flag = true; });
  adviser.consider("dbL0C", [](T& t) { t.db_l0c = 2; });
  adviser.consider("dbL0A and dbL0B", [](T& t) { t.db_l0a = t.db_l0b = 2; });
  adviser.consider("the template", [](T& t) { t.copy_template = Template::mdl; });
  adviser.consider("iterateOrder", [](T& t) { t.iterate_order = 1 - t.iterate_order; });
  adviser.scale("depthA1 and depthB1", {&T::depth_a1, &T::depth_b1});
  adviser.scale("stepKa and stepKb", {&T::step_ka, &T::step_kb});
  adviser.scale("stepKa", {&T::step_ka, &T::depth_a1});
  adviser.scale("stepKb", {&T::step_kb, &T::depth_b1});
  adviser.scale("stepKa and stepKb",
                {&T::step_ka, &T::step_kb, &T::depth_a1, &T::depth_b1, &T::l1_k});
  adviser.scale("baseM", {&T::base_m});
  adviser.scale("baseN", {&T::base_n});
  adviser.scale("baseK", {&T::base_k});
  adviser.consider("usedCoreNum", [&](T& t) {
    if (t.single_m == 0) t.cores = kernel.chip.cube_cores;
  });
  adviser.consider("singleCoreM and singleCoreN", [&](T& t) {
    if (t.single_m == 0) return;
    t.cores = kernel.chip.cube_cores;
    t.single_m = t.single_n = t.single_k = 0;
    t.passes = 1;
  });
  adviser.consider("the last round", [](T& t) { t.split_tail = true; });
  for (const int direction : {0, 1}) {
    adviser.consider("the swizzle", [&](T& t) { t.swizzle = {4, direction}; });
  }
  return adviser.best();
}

}  // namespace nibblas::ascend
