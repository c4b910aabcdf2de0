// Matmul fused with communication over MPI (docs/distributed.md). Link nibblas::dist.
#pragma once

#include "nibblas/dist/communicator.h"
#include "nibblas/dist/experts.h"
#include "nibblas/dist/operators.h"
#include "nibblas/dist/rounds.h"
#include "nibblas/dist/shard.h"
#include "nibblas/dist/window.h"
