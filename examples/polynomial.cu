// y = 1 + x + ... + x^kDegree, unrolled for a degree that is known when it is compiled.
template <int kDegree>
__global__ void polynomial(float* y, const float* x, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) {
    float sum = 1;
#pragma unroll
    for (int power = 0; power < kDegree; ++power) {
      sum = sum * x[i] + 1;
    }
    y[i] = sum;
  }
}
