cmake_minimum_required(VERSION 3.18)
project(kjit_example LANGUAGES CXX)

find_package(kjit 0.1 REQUIRED)
find_package(CUDAToolkit REQUIRED)

# For CMAKE_CUDA_ARCHITECTURES, or else the machine's GPU.
kjit_add_kernels(kernels SPECS polynomial.json DESTINATION share/polynomial)

add_executable(polynomial polynomial.cpp)
target_link_libraries(polynomial PRIVATE kjit::kjit CUDA::cudart_static)
add_dependencies(polynomial kernels)
