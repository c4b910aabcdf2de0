#include "cuda_device.h"

NB_MODULE(_cuda, module) { nibblas::python::CudaDevice::bind(module); }
