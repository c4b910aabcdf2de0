#include "cuda_device.h"

NB_MODULE(_cuda, module) { nibblas::python::bind_device(module); }
