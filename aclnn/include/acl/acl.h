// CANN's runtime interface, on the CPU (docs/aclnn.md).
#pragma once

// Programs written for CANN count on these.
#include <stdio.h>
#include <stdlib.h>

#include "acl/acl_base.h"
#include "acl/acl_rt.h"

/// The configuration file is not read.
NIBBLAS_ACL_API aclError aclInit(const char* configPath);

/// Frees the executors that were never run.
NIBBLAS_ACL_API aclError aclFinalize(void);
