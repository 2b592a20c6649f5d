// Runs the Triton matmul with no Python in the process: through `kjit embed`'s launcher where
// EMBEDDED is defined, and otherwise through libkjit. Reads the files a and b, and writes c.
#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <fstream>
#include <iostream>
#include <iterator>
#include <stdexcept>
#include <string>

#ifdef EMBEDDED
#include "kernels.h"
#else
#include "kjit/kjit.h"
#endif

namespace {

template <class... Arguments>
void driver(const char* name, Arguments... arguments) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  void* const function = library == nullptr ? nullptr : dlsym(library, name);
  if (function == nullptr || reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) != 0) {
    throw std::runtime_error(std::string(name) + " failed");
  }
}

void* upload(const std::string& bytes) {
  void* buffer = nullptr;
  driver("cuMemAlloc_v2", &buffer, bytes.size());
  driver("cuMemcpyHtoD_v2", buffer, bytes.data(), bytes.size());
  return buffer;
}

std::string contents(const char* path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

struct Problem {
  unsigned grid_x, grid_y;
  std::int32_t m, n, k, column_stride;
  void *a, *b, *c;
};

void launch(Problem p) {
#ifdef EMBEDDED
  if (kernels_triton_matmul_fp16(nullptr, p.grid_x, p.grid_y, 1, p.a, p.b, p.c, p.m, p.n, p.k, p.k,
                                 p.n, p.n, p.column_stride) != 0) {
    throw std::runtime_error(kernels_error());
  }
#else
  kjit_request request{};
  request.size = sizeof request;
  request.name = "triton_matmul_fp16";
  kjit_launch_config config{};
  config.size = sizeof config;
  config.grid[0] = p.grid_x;
  config.grid[1] = p.grid_y;
  config.grid[2] = 1;
  const std::array<void*, 10> arguments{&p.a, &p.b, &p.c, &p.m, &p.n,
                                        &p.k, &p.k, &p.n, &p.n, &p.column_stride};
  kjit_module* module = nullptr;
  kjit_kernel* kernel = nullptr;
  if (kjit_load(nullptr, &request, &module) != KJIT_OK ||
      kjit_get_kernel(module, nullptr, &kernel) != KJIT_OK ||
      kjit_launch(kernel, &config, arguments.data(), nullptr, arguments.size()) != KJIT_OK) {
    throw std::runtime_error(kjit_last_error());
  }
#endif
}

}  // namespace

int main(int count, char** words) try {
  if (count != 7) {
    throw std::runtime_error("usage: run_matmul GRID_X GRID_Y M N K COLUMN_STRIDE");
  }
  const auto number = [&](int index) { return std::stoi(words[index]); };
  void* context = nullptr;
  driver("cuInit", 0);
  driver("cuDevicePrimaryCtxRetain", &context, 0);
  driver("cuCtxSetCurrent", context);
  std::string c(std::size_t{2} * number(3) * number(4), '\xff');
  const Problem problem{static_cast<unsigned>(number(1)),
                        static_cast<unsigned>(number(2)),
                        number(3),
                        number(4),
                        number(5),
                        number(6),
                        upload(contents("a")),
                        upload(contents("b")),
                        upload(c)};
  launch(problem);
  driver("cuCtxSynchronize");
  driver("cuMemcpyDtoH_v2", c.data(), problem.c, c.size());
  std::ofstream("c", std::ios::binary) << c;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
