#pragma once

#include "nibblas/block_tensor.h"
#include "nibblas/compare.h"
#include "nibblas/context.h"
#include "nibblas/error.h"
#include "nibblas/file.h"
#include "nibblas/machine.h"
#include "nibblas/matmul.h"
#include "nibblas/sample.h"
#include "nibblas/tensor.h"
#include "nibblas/tiling.h"
#include "nibblas/timing.h"
#include "nibblas/trace.h"
