#pragma once

#include <array>
#include <string_view>

#include "core/views.h"
#include "formats/scale_layout.h"
#include "nibblas/block_tensor.h"

namespace nibblas {

/// Checks that the view can be walked, and says where its codes, scales and global scale lie.
/// `what` names it in errors.
std::array<Footprint, 3> check_view(const BlockView& view, std::string_view what);

/// Whether the layout exists for this format and blocked axis.
bool has_layout(Format format, ScaleLayout layout, int rank, int axis);
void check_layout(Format format, ScaleLayout layout, const Dims& shape, int axis);

/// The view's shape, with the blocked axis counted in blocks.
Dims block_counts(const BlockView& view);

ScaleAxis scale_axis(const BlockView& view, int axis);

/// In bytes. `position` counts blocks along the blocked axis, and may leave out trailing axes.
int64_t scale_offset(const BlockView& view, const Dims& position);

}  // namespace nibblas
