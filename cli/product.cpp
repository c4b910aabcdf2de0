#include "product.h"

#include <algorithm>
#include <cctype>
#include <format>

#include "input_flags.h"
#include "nibblas/error.h"
#include "owned.h"

namespace nibblas::cli {
namespace {

std::string describe_operand(char letter, std::string_view axes, const TensorSpec& spec) {
  const Dims& shape = shape_of(spec);
  std::string text = std::format("{}: {} [{}{}] = {}", letter, type_name(spec),
                                 shape.size() > 2 ? "..., " : "", axes, to_string(shape));
  if (const auto* block = std::get_if<BlockSpec>(&spec)) {
    text += std::format(", {} scales {}", name(block->layout), to_string(block->scale_shape()));
  }
  return text + "\n";
}

}  // namespace

OperandType parse_operand_type(std::string_view text) {
  try {
    return parse_format(text);
  } catch (const ValueError& error) {
    try {
      return parse_float_dtype(text);
    } catch (const std::exception&) {
      throw ValueError(std::string(error.what()) + "; or fp32, bf16 or fp16 for dense values");
    }
  }
}

std::string_view name(const OperandType& type) {
  return std::visit([](auto kind) { return nibblas::name(kind); }, type);
}

Operand StoredOperand::oriented(const StoredTensor& stored) const {
  const auto turned = [&](const auto& view) -> Operand {
    return transposed ? view.transposed() : view;
  };
  return std::holds_alternative<BlockSpec>(stored.spec) ? turned(stored.blocks())
                                                        : turned(stored.dense());
}

void ProductFlags::default_to(Format format, ScaleLayout layout) {
  type_ = format;
  layout_ = layout;
}

void ProductFlags::declare(Flags& flags) {
  const auto noting = [](const std::string& help, const auto& preset) {
    return preset ? std::format("{}. Default: {}", help, name(*preset)) : help;
  };
  const auto size = [&](const char* flag, const std::string& help, int64_t& target) {
    flags.value(flag, "N", target > 0 ? std::format("{}. Default: {}", help, target) : help, target,
                parse_size, target != 0 ? Need::optional : Need::required);
  };
  size("--m", "Rows of the product", m);
  size("--n", "Columns of the product", n);
  size("--k", "Length of each sum", k);
  flags.value(
      "--format", "NAME",
      noting("Both operands' block format (see nibblas info), or fp32, bf16 or fp16", type_), type_,
      parse_operand_type);
  flags.value("--layout", "NAME",
              noting("Scale layout: plain, ascend, swizzled or ascend_nz", layout_), layout_,
              parse_scale_layout);
  flags.toggle("--trans-a", "A is stored [K, M], not [M, K]", a_.transposed);
  flags.toggle("--trans-b", "B is stored [N, K], not [K, N]", b_.transposed);
  declare_side(flags, 'a');
  declare_side(flags, 'b');
  flags.value("--out-dtype", "DTYPE",
              std::format("fp32, bf16 or fp16. Default: {}", name(out_dtype)), out_dtype,
              parse_float_dtype);
}

void ProductFlags::declare_side(Flags& flags, char letter) {
  Side& own = side(letter);
  const auto flag = [&](std::string_view what) { return std::format("--{}-{}", letter, what); };
  const auto capital = static_cast<char>(std::toupper(letter));
  flags.value(flag("format"), "NAME", std::format("Format of {} alone", capital), own.type,
              parse_operand_type);
  flags.value(flag("layout"), "NAME", std::format("Scale layout of {} alone", capital), own.layout,
              parse_scale_layout);
  flags.value(flag("scale-order"), "ORDER",
              std::format("k-inner or k-outer. Default: as {}'s codes", capital), own.scale_order,
              parse_scale_order);
  flags.value(flag("global-scope"), "SCOPE",
              "nvfp4 has a global scale per tensor (default), expert or row", own.global_scope,
              parse_global_scope);
}

void ProductFlags::adopt(char letter, const TensorSpec& spec, const std::string& file) {
  Side& own = side(letter);
  const auto* block = std::get_if<BlockSpec>(&spec);
  const OperandType type =
      block != nullptr ? OperandType(block->format) : std::get<DenseSpec>(spec).dtype;
  if (given_type(letter).value_or(type) != type) {
    throw ValueError(std::format("{} is {}, which contradicts --format", file, to_string(spec)));
  }
  own.type = type;
  if (block == nullptr || block->shape.size() < 2) return adopt_shape(letter, shape_of(spec), file);

  const int k_axis = block->shape.size() - (is_k_inner(letter) ? 1 : 2);
  if (block->blocked_axis() != k_axis) {
    throw ValueError(
        std::format("{} is blocked along axis {}, which is not K here: {} --trans-{}, or quantize "
                    "with --axis {}",
                    file, block->blocked_axis(), own.transposed ? "drop" : "give", letter, k_axis));
  }
  const InputFlags given{.file = {},
                         .layout = own.layout ? own.layout : layout_,
                         .scale_order = own.scale_order,
                         .global_scope = own.global_scope};
  given.check_agrees(spec, file);
  adopt_shape(letter, block->shape, file);
  own.layout = block->layout;
  own.scale_order = block->scale_order;
  if (block->format == Format::nvfp4) own.global_scope = block->global_scope;
}

void ProductFlags::adopt_shape(char letter, const Dims& shape, const std::string& file) {
  if (shape.size() < 2) {
    throw ValueError(std::format("{} has shape {}, which is no matrix", file, to_string(shape)));
  }
  const auto take = [&](char size_name, int64_t& size, int64_t extent) {
    if (size != kUnknown && size != extent) {
      throw ValueError(std::format("{} has shape {}, so {} is {}, which contradicts {}", file,
                                   to_string(shape), size_name, extent, size));
    }
    size = extent;
  };
  const int batch_rank = shape.size() - 2;
  const int k_axis = is_k_inner(letter) ? 1 : 0;
  take(letter == 'a' ? 'M' : 'N', letter == 'a' ? m : n, shape[batch_rank + 1 - k_axis]);
  take('K', k, shape[batch_rank + k_axis]);
  side(letter).batch = Dims(std::span(shape.begin(), batch_rank));
}

std::optional<OperandType> ProductFlags::given_type(char letter) const {
  return side(letter).type ? side(letter).type : type_;
}

OperandType ProductFlags::type(char letter) const {
  if (const std::optional<OperandType> type = given_type(letter)) return *type;
  throw ValueError(
      std::format("give --format or --{}-format: raw files do not say theirs", letter));
}

StoredOperand ProductFlags::operand(char letter) const {
  const Side& own = side(letter);
  const OperandType own_type = type(letter);
  const auto* format = std::get_if<Format>(&own_type);
  const std::optional<ScaleLayout> layout = own.layout ? own.layout : layout_;
  if (format != nullptr && !layout) {
    throw ValueError("give --layout (plain or ascend): raw files do not say theirs");
  }
  if (!knows_shape(letter)) throw ValueError("give --m, --n and --k: raw files do not say theirs");
  if (own.global_scope && own_type != OperandType(Format::nvfp4)) {
    throw ValueError(
        std::format("--{}-global-scope: {} has no global scale", letter, name(own_type)));
  }
  const int64_t rows = letter == 'a' ? m : n;
  const bool k_inner = is_k_inner(letter);
  Dims shape = own.batch;
  shape.push_back(k_inner ? rows : k);
  shape.push_back(k_inner ? k : rows);
  if (format != nullptr) {
    return {BlockSpec{*format, shape, shape.size() - (k_inner ? 1 : 2), *layout,
                      own.scale_order.value_or(ScaleOrder::follow),
                      own.global_scope.value_or(GlobalScope::tensor)},
            own.transposed};
  }
  if (own.layout || own.scale_order) {
    throw ValueError(std::format("--{0}-layout and --{0}-scale-order: {1} has no scales", letter,
                                 name(own_type)));
  }
  return {DenseSpec{std::get<DType>(own_type), shape}, own.transposed};
}

StoredTensor ProductFlags::draw(char letter, SampleData data, uint64_t seed,
                                const Context& context) const {
  const TensorSpec spec = operand(letter).spec;
  const Role role = letter == 'a' ? Role::a : Role::b;
  if (const auto* block = std::get_if<BlockSpec>(&spec)) {
    return owned("", draw_operand(*block, role, data, seed, context));
  }
  const auto& [dtype, shape] = std::get<DenseSpec>(spec);
  return owned("",
               draw_operand(dtype, shape, is_k_inner(letter) ? 1 : 0, role, data, seed, context));
}

std::string ProductFlags::describe(const std::optional<Dims>& out_shape) const {
  const std::string first = describe_operand('A', a_.transposed ? "K, M" : "M, K", a().spec);
  const Dims shape = out_shape.value_or(Dims{m, n});
  return first + describe_operand('B', b_.transposed ? "N, K" : "K, N", b().spec) +
         describe_operand('C', shape.back() == n ? "M, N" : "M, N / 2",
                          DenseSpec{out_dtype, shape});
}

double operation_count(const ProductFlags& product) {
  return 2 * static_cast<double>(product.m) * static_cast<double>(product.n) *
         static_cast<double>(product.k);
}

std::string describe_speed(const ProductFlags& product, double seconds, int64_t products) {
  return std::format("{:.3f} ms, {:.1f} GOP/s", seconds * 1e3,
                     static_cast<double>(products) * operation_count(product) / seconds * 1e-9);
}

}  // namespace nibblas::cli
