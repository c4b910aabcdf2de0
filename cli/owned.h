#pragma once

#include <memory>
#include <string>
#include <utility>

#include "nibblas/stored.h"

namespace nibblas::cli {

/// As stored(), for a Tensor or a BlockTensor, which each part keeps alive.
template <class Owner>
StoredTensor owned(std::string name, const Owner& owner) {
  StoredTensor tensor = stored(std::move(name), owner);
  const auto kept = std::make_shared<Owner>(owner);
  for (SharedBytes& part : tensor.parts) part = {part.span(), kept};
  return tensor;
}

}  // namespace nibblas::cli
