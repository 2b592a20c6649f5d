// A kernel for each thing that a launch can ask for. It includes nothing, so NVRTC takes it too.

struct Affine {
  double gain;
  char flip;
  float offset;
};

__global__ void axpy(float* y, const float* x, float a, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) {
    y[i] += a * x[i];
  }
}

__global__ void values(double* out, char small, Affine affine, long long large, bool flag) {
  out[0] = small;
  out[1] = affine.gain;
  out[2] = affine.flip;
  out[3] = affine.offset;
  out[4] = static_cast<double>(large);
  out[5] = flag;
}

// Through n ints of dynamic shared memory, and some that is static.
__global__ void reverse(int* data, int n) {
  extern __shared__ int staged[];
  __shared__ int lanes[256];
  lanes[threadIdx.x % 256] = n - 1;
  for (int i = threadIdx.x; i < n; i += blockDim.x) {
    staged[i] = data[i];
  }
  __syncthreads();
  for (int i = threadIdx.x; i < n; i += blockDim.x) {
    data[i] = staged[lanes[(threadIdx.x + 1) % 256] - i];
  }
}

__global__ void __launch_bounds__(1024, 2) spills(float* x, int n) {
  float v[96];
#pragma unroll
  for (int i = 0; i < 96; ++i) {
    v[i] = x[i * n + threadIdx.x];
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < 96; ++i) {
    x[i * n + threadIdx.x] = v[95 - i] * v[i];
  }
}

__global__ void __launch_bounds__(128) bounded(float* x, int n) {
  __shared__ float tile[9000];
  float local[40];
  for (int i = 0; i < n; ++i) {
    local[i] = tile[i + threadIdx.x] = x[i];
  }
  __syncthreads();
  *x = local[n / 2] + tile[n];
}

#if __CUDA_ARCH__ >= 900

// Each block gives the size of its cluster, and the index of the next block in it, which it reads
// from that block's shared memory.
__global__ void neighbours(int* out) {
  __shared__ int own;
  own = blockIdx.x;
  unsigned rank, size, remote;
  int theirs;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(size));
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
  asm volatile("mapa.shared::cluster.u32 %0, %1, %2;"
               : "=r"(remote)
               : "r"(static_cast<unsigned>(__cvta_generic_to_shared(&own))),
                 "r"((rank + 1) % size));
  asm volatile("ld.shared::cluster.s32 %0, [%1];" : "=r"(theirs) : "r"(remote) : "memory");
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
  out[2 * blockIdx.x] = static_cast<int>(size);
  out[2 * blockIdx.x + 1] = theirs;
}

// state[1] tells whether `second` started while this was still running.
__global__ void first(volatile int* state, long long cycles) {
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
  for (const long long start = clock64(); state[0] == 0 && clock64() - start < cycles;) {
  }
  state[1] = state[0];
  state[2] = 42;
}

__global__ void second(volatile int* state) {
  state[0] = 1;
  __threadfence();
  asm volatile("griddepcontrol.wait;" ::: "memory");
  state[3] = state[2];
}

#endif
