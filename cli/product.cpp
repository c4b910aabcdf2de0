#include "product.h"

#include <fmt/core.h>

#include "nibblas/error.h"

namespace nibblas::cli {
namespace {

DType parse_float_dtype(std::string_view text) {
  const DType dtype = parse_dtype(text);
  if (dtype != DType::float32 && dtype != DType::bfloat16 && dtype != DType::float16) {
    throw TypeError(fmt::format("choose from fp32, bf16 and fp16, not {}", text));
  }
  return dtype;
}

std::string describe_operand(char letter, std::string_view axes, const BlockSpec& spec) {
  return fmt::format("{}: {} {} = {}, {} scales {}\n", letter, name(spec.format), axes,
                     to_string(spec.shape), name(spec.layout), to_string(spec.scale_shape()));
}

}  // namespace

void ProductFlags::default_to(Format format, ScaleLayout layout) {
  format_ = format;
  layout_ = layout;
}

void ProductFlags::declare(Flags& flags) {
  const auto noting = [](const std::string& help, const auto& preset) {
    return preset ? fmt::format("{}. Default: {}", help, name(*preset)) : help;
  };
  const auto size = [&](const char* flag, const std::string& help, int64_t& target) {
    flags.value(flag, "N", target > 0 ? fmt::format("{}. Default: {}", help, target) : help, target,
                parse_size, target > 0 ? Need::optional : Need::required);
  };
  size("--m", "Rows of the product", m);
  size("--n", "Columns of the product", n);
  size("--k", "Length of each sum", k);
  flags.value("--format", "NAME", noting("Format of both operands (see nibblas info)", format_),
              format_, parse_format);
  flags.value("--a-format", "NAME", "Format of A alone", a_.format, parse_format);
  flags.value("--b-format", "NAME", "Format of B alone", b_.format, parse_format);
  flags.value("--layout", "NAME",
              noting("Scale layout: plain, ascend, swizzled or ascend_nz", layout_), layout_,
              parse_scale_layout);
  flags.toggle("--trans-a", "A is stored [K, M], not [M, K]", a_.transposed);
  flags.toggle("--trans-b", "B is stored [N, K], not [K, N]", b_.transposed);
  flags.value("--a-scale-order", "ORDER", "k-inner or k-outer. Default: as A's codes",
              a_.scale_order, parse_scale_order);
  flags.value("--b-scale-order", "ORDER", "k-inner or k-outer. Default: as B's codes",
              b_.scale_order, parse_scale_order);
  flags.value("--out-dtype", "DTYPE",
              fmt::format("fp32, bf16 or fp16. Default: {}", name(out_dtype)), out_dtype,
              parse_float_dtype);
}

StoredOperand ProductFlags::stored(const Side& side, int64_t rows, bool k_inner,
                                   char letter) const {
  const std::optional<Format> format = side.format ? side.format : format_;
  if (!format) {
    throw ValueError(
        fmt::format("give --format or --{}-format: raw files do not say theirs", letter));
  }
  if (!layout_) throw ValueError("give --layout (plain or ascend): raw files do not say theirs");
  const Dims shape = k_inner ? Dims{rows, k} : Dims{k, rows};
  return {{*format, shape, k_inner ? 1 : 0, *layout_, side.scale_order}, side.transposed};
}

StoredOperand ProductFlags::a() const { return stored(a_, m, !a_.transposed, 'a'); }
StoredOperand ProductFlags::b() const { return stored(b_, n, b_.transposed, 'b'); }

std::string ProductFlags::describe() const {
  const std::string first = describe_operand('A', a_.transposed ? "[K, M]" : "[M, K]", a().spec);
  return first + describe_operand('B', b_.transposed ? "[N, K]" : "[K, N]", b().spec) +
         fmt::format("C: {} [M, N] = [{}, {}]\n", name(out_dtype), m, n);
}

double operation_count(const ProductFlags& product) {
  return 2 * static_cast<double>(product.m) * static_cast<double>(product.n) *
         static_cast<double>(product.k);
}

std::string describe_speed(const ProductFlags& product, double seconds) {
  return fmt::format("{:.3f} ms, {:.1f} GOP/s", seconds * 1e3,
                     operation_count(product) / seconds * 1e-9);
}

}  // namespace nibblas::cli
