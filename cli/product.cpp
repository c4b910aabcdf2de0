#include "product.h"

#include <fmt/core.h>

#include "input_flags.h"
#include "nibblas/error.h"

namespace nibblas::cli {
namespace {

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
                parse_size, target != 0 ? Need::optional : Need::required);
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
  flags.value("--a-layout", "NAME", "Scale layout of A alone", a_.layout, parse_scale_layout);
  flags.value("--b-layout", "NAME", "Scale layout of B alone", b_.layout, parse_scale_layout);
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

void ProductFlags::adopt(char letter, const BlockSpec& spec, const std::string& file) {
  Side& own = letter == 'a' ? a_ : b_;
  const InputFlags given{.file = {},
                         .format = own.format ? own.format : format_,
                         .layout = own.layout ? own.layout : layout_,
                         .scale_order = own.scale_order};
  given.check_agrees(spec, file);
  if (spec.shape.size() == 2 && (spec.blocked_axis() == 1) != is_k_inner(letter)) {
    throw ValueError(
        fmt::format("{} is blocked along axis {}, which is not K here: {} --trans-{}, or quantize "
                    "with --axis {}",
                    file, spec.blocked_axis(), own.transposed ? "drop" : "give", letter,
                    1 - spec.blocked_axis()));
  }
  adopt_shape(letter, spec.shape, file);
  own = {spec.format, spec.layout, spec.scale_order, own.transposed};
}

void ProductFlags::adopt_shape(char letter, const Dims& shape, const std::string& file) {
  if (shape.size() != 2) {
    throw ValueError(fmt::format("{} has shape {}, which is no matrix", file, to_string(shape)));
  }
  const auto take = [&](char size_name, int64_t& size, int64_t extent) {
    if (size != kUnknown && size != extent) {
      throw ValueError(fmt::format("{} has shape {}, so {} is {}, which contradicts {}", file,
                                   to_string(shape), size_name, extent, size));
    }
    size = extent;
  };
  const int k_axis = is_k_inner(letter) ? 1 : 0;
  take(letter == 'a' ? 'M' : 'N', letter == 'a' ? m : n, shape[1 - k_axis]);
  take('K', k, shape[k_axis]);
}

Format ProductFlags::format(char letter) const {
  const std::optional<Format> format = side(letter).format ? side(letter).format : format_;
  if (!format) {
    throw ValueError(
        fmt::format("give --format or --{}-format: raw files do not say theirs", letter));
  }
  return *format;
}

StoredOperand ProductFlags::operand(char letter) const {
  const Side& own = side(letter);
  const Format own_format = format(letter);
  const std::optional<ScaleLayout> layout = own.layout ? own.layout : layout_;
  if (!layout) throw ValueError("give --layout (plain or ascend): raw files do not say theirs");
  if (!knows_shape(letter)) throw ValueError("give --m, --n and --k: raw files do not say theirs");
  const int64_t rows = letter == 'a' ? m : n;
  const bool k_inner = is_k_inner(letter);
  return {{own_format, k_inner ? Dims{rows, k} : Dims{k, rows}, k_inner ? 1 : 0, *layout,
           own.scale_order.value_or(ScaleOrder::follow)},
          own.transposed};
}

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
