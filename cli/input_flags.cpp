#include <format>

#include "input_flags.h"

namespace nibblas::cli {

void InputFlags::declare_dense(Flags& flags, Need need) {
  flags.value("input", "PATH[:NAME]",
              "A raw, .npy or safetensors file, an index or a folder. NAME picks one tensor", file,
              parse_location, need);
  flags.value("--dtype", "DTYPE", "The input's element type, if the file does not say", dtype,
              parse_dtype);
  flags.value("--shape", "AxBx...", "The input's shape in elements, if the file does not say",
              shape, parse_shape);
}

void InputFlags::declare(Flags& flags, Need need) {
  declare_dense(flags, need);
  flags.value("--scale", "PATH[:NAME]", "The scales, if the input holds only codes", scales,
              parse_location);
  flags.value("--format", "NAME", "With --scale: the format (see nibblas info)", format,
              parse_format);
  flags.value("--layout", "NAME", "With --scale: plain, ascend, swizzled or ascend_nz", layout,
              parse_scale_layout);
  flags.value("--axis", "N", "With --scale: the blocked axis. Default: -1", axis, parse_integer);
  flags.value("--scale-order", "ORDER", "With --scale: k-inner or k-outer. Default: as the codes",
              scale_order, parse_scale_order);
  flags.value("--global-scale", "X|PATH", "With --scale: nvfp4's multiplier, or a file of float32",
              global_scale, as_typed);
  flags.value("--global-scope", "SCOPE", "That file has one per tensor (default), expert or row",
              global_scope, parse_global_scope);
}

BlockSpec InputFlags::block_spec(const Dims& logical_shape) const {
  return {needed(format, "--format", file),
          logical_shape,
          axis.value_or(-1),
          needed(layout, "--layout", file),
          scale_order.value_or(ScaleOrder::follow),
          global_scope.value_or(GlobalScope::tensor)};
}

void InputFlags::check_agrees(const TensorSpec& spec, std::string_view what) const {
  const auto* dense = std::get_if<DenseSpec>(&spec);
  const auto* block = std::get_if<BlockSpec>(&spec);
  const auto refuse_if = [&](bool contradicts, std::string_view flag, std::string_view hint = "") {
    if (!contradicts) return;
    throw ValueError(
        std::format("{} is {}, which contradicts {}{}", what, to_string(spec), flag, hint));
  };
  refuse_if(shape && *shape != shape_of(spec), "--shape");
  refuse_if(dtype && (!dense || dense->dtype != dtype), "--dtype", ", a flag about the input");
  refuse_if(format && (!block || block->format != format), "--format",
            block ? "" : "; if it holds codes, give their scales with --scale");
  refuse_if(layout && (!block || block->layout != layout), "--layout");
  const int rank = shape_of(spec).size();
  refuse_if(axis && (!block || block->blocked_axis() != (*axis < 0 ? *axis + rank : *axis)),
            "--axis");
  refuse_if(scale_order && (!block || !has_scale_order(*block, *scale_order)), "--scale-order");
  refuse_if(global_scope && (!block || block->global_scope != global_scope), "--global-scope");
  refuse_if(global_scale.has_value(), "--global-scale", ", a flag that goes with --scale");
}

bool has_scale_order(const BlockSpec& spec, ScaleOrder order) {
  const bool k_inner = spec.blocked_axis() == spec.shape.size() - 1;
  const auto resolved = [&](ScaleOrder given) {
    return given != ScaleOrder::follow ? given
           : k_inner                   ? ScaleOrder::k_inner
                                       : ScaleOrder::k_outer;
  };
  return resolved(spec.scale_order) == resolved(order);
}

}  // namespace nibblas::cli
