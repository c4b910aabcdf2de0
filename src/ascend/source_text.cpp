// A Kernel as C++ source.

#include <format>

#include "nibblas/ascend_model.h"

namespace nibblas::ascend {
namespace {

/// The designated initializers of the fields that differ from their defaults.
template <class Struct>
class Initializers {
 public:
  explicit Initializers(const Struct& value) : value_(value) {}

  template <class Value>
  Initializers& add(std::string_view name, Value Struct::* member, std::string_view text) {
    if (value_.*member == Struct().*member) return *this;
    text_ += std::format("{}.{} = {}", text_.empty() ? "" : ", ", name, text);
    return *this;
  }

  template <class Value>
  Initializers& add(std::string_view name, Value Struct::* member) {
    return add(name, member, std::format("{}", value_.*member));
  }

  const std::string& text() const { return text_; }

 private:
  const Struct& value_;
  std::string text_;
};

std::string initializers(const Problem& p) {
  using P = Problem;
  return Initializers(p)
      .add("m", &P::m)
      .add("n", &P::n)
      .add("k", &P::k)
      .add("trans_a", &P::trans_a)
      .add("trans_b", &P::trans_b)
      .add("nz_a", &P::nz_a)
      .add("nz_b", &P::nz_b)
      .add("a_on_chip", &P::a_on_chip)
      .add("b_on_chip", &P::b_on_chip)
      .add("out_bytes", &P::out_bytes)
      .add("bias_bytes", &P::bias_bytes)
      .text();
}

std::string initializers(const CubeTiling& t) {
  using T = CubeTiling;
  return Initializers(t)
      .add("cores", &T::cores)
      .add("single_m", &T::single_m)
      .add("single_n", &T::single_n)
      .add("single_k", &T::single_k)
      .add("passes", &T::passes)
      .add("base_m", &T::base_m)
      .add("base_n", &T::base_n)
      .add("base_k", &T::base_k)
      .add("step_m", &T::step_m)
      .add("step_n", &T::step_n)
      .add("step_ka", &T::step_ka)
      .add("step_kb", &T::step_kb)
      .add("depth_a1", &T::depth_a1)
      .add("depth_b1", &T::depth_b1)
      .add("l1_k", &T::l1_k)
      .add("db_l0a", &T::db_l0a)
      .add("db_l0b", &T::db_l0b)
      .add("db_l0c", &T::db_l0c)
      .add("iterate_order", &T::iterate_order)
      .add("mx_type_para", &T::mx_type_para, std::format("{:#010x}", t.mx_type_para))
      .add("copy_template", &T::copy_template, "ascend::Template::norm")
      .add("unit_flag", &T::unit_flag, t.unit_flag == true ? "true" : "false")
      .add("intrinsics_check", &T::intrinsics_check)
      .add("swizzle", &T::swizzle, std::format("{{{}, {}}}", t.swizzle.width, t.swizzle.direction))
      .add("split_tail", &T::split_tail)
      .add("style", &T::style,
           t.style == Style::direct ? "ascend::Style::direct" : "ascend::Style::dynamic")
      .text();
}

}  // namespace

std::string to_constexpr(const Kernel& kernel) {
  return std::format(
      "constexpr ascend::Problem kProblem{{.input = ascend::Input::{}, {}}};\n"
      "constexpr ascend::CubeTiling kTiling{{{}}};\n"
      "static_assert(ascend::is_legal(ascend::chip_named(\"{}\"), kProblem, kTiling));",
      traits(kernel.problem.input).name, initializers(kernel.problem), initializers(kernel.tiling),
      kernel.chip.name);
}

}  // namespace nibblas::ascend
