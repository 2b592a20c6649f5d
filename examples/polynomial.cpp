// polynomial MANIFEST DEGREE: launches a kernel from the AOT directories of KJIT_AOT_PATH, or for
// a degree that they lack, one that is compiled on demand.
#include <cuda_runtime_api.h>

#include <cmath>
#include <iostream>
#include <kjit/kjit.hpp>
#include <vector>

namespace {

void check(cudaError_t error) {
  if (error != cudaSuccess) {
    throw std::runtime_error(cudaGetErrorString(error));
  }
}

}  // namespace

int main(int count, char** words) try {
  if (count != 3) {
    throw std::runtime_error("usage: polynomial MANIFEST DEGREE");
  }
  const int degree = std::stoi(words[2]);
  const kjit::Module module =
      kjit::load(kjit::Request("polynomial", {{"degree", degree}}).manifest(words[1]));
  std::cout << module.info().name << ": " << module.info().origin << std::endl;

  constexpr int kCount = 1000;
  constexpr std::size_t kBytes = kCount * sizeof(float);
  std::vector<float> x(kCount);
  std::vector<float> y(kCount);
  for (int i = 0; i < kCount; ++i) {
    x[i] = 0.9F * static_cast<float>(i) / kCount;
  }
  void* gpu_x = nullptr;
  void* gpu_y = nullptr;
  check(cudaMalloc(&gpu_x, kBytes));
  check(cudaMalloc(&gpu_y, kBytes));
  check(cudaMemcpy(gpu_x, x.data(), kBytes, cudaMemcpyHostToDevice));

  const kjit::Kernel polynomial = module.kernel();
  polynomial(kjit::Launch((kCount + 255) / 256, 256), gpu_y, gpu_x, kCount);

  check(cudaMemcpy(y.data(), gpu_y, kBytes, cudaMemcpyDeviceToHost));
  for (int i = 0; i < kCount; ++i) {
    const double expected = (1 - std::pow(x[i], degree + 1)) / (1.0 - x[i]);
    if (!(std::abs(y[i] - expected) < 1e-4)) {
      throw std::runtime_error("element " + std::to_string(i) + " is " + std::to_string(y[i]) +
                               ", not " + std::to_string(expected));
    }
  }
  std::cout << "matches the reference\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
