#include <cuda_runtime.h>

__global__ void fill_kernel(float* x, float value, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) {
    x[i] = value;
  }
}

extern "C" int fill(float* x, float value, int n, cudaStream_t stream) {
  fill_kernel<<<(n + 255) / 256, 256, 0, stream>>>(x, value, n);
  return cudaGetLastError();
}
