// DeepGEMM's own persistent GEMM for Hopper, unchanged; specs/rtc/deepgemm.json instantiates it.
// Included from here, all of it is in the precompiled header.
#pragma once

#include <deep_gemm/impls/sm90_bf16_gemm.cuh>
