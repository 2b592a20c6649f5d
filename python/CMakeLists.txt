# The wheel's compiled files: kjit/_native.*.so, kjit/lib/libkjit.so, and kjit/bin/kjit with ninja
# and the libraries that those two need.
cmake_minimum_required(VERSION 3.25)
project(kjit_python LANGUAGES CXX)

set(KJIT_BUILD_DIR "" CACHE PATH "A finished build of kjit, to package instead of compiling one")
if(KJIT_BUILD_DIR)
  set(executable ${KJIT_BUILD_DIR}/bin/kjit)
  set(library ${KJIT_BUILD_DIR}/lib/libkjit.so)
  file(REAL_PATH ${KJIT_BUILD_DIR}/bin/ninja ninja)
else()
  set(KJIT_TESTS OFF CACHE BOOL "")
  add_subdirectory(.. core)
  set(executable $<TARGET_FILE:kjit>)
  set(library $<TARGET_FILE:kjit_runtime>)
  file(REAL_PATH ${NINJA_PROGRAM} ninja)
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(_native NB_DOMAIN kjit ${sources})
set_target_properties(_native PROPERTIES
  UNITY_BUILD ON CXX_STANDARD 20 CXX_SCAN_FOR_MODULES OFF INSTALL_RPATH $ORIGIN/lib)
target_include_directories(_native PRIVATE ../include)
target_compile_options(_native PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
target_link_libraries(_native PRIVATE ${library})
target_link_options(_native PRIVATE -static-libstdc++ LINKER:--exclude-libs,ALL)
if(NOT KJIT_BUILD_DIR)
  add_dependencies(_native kjit kjit_runtime)
endif()

install(TARGETS _native LIBRARY DESTINATION kjit COMPONENT python)
install(CODE "
  set(executable [[${executable}]])
  set(library [[${library}]])
  set(ninja [[${ninja}]])
  set(CMAKE_OBJDUMP [[${CMAKE_OBJDUMP}]])
  set(strip [[${CMAKE_STRIP}]])
  include([[${CMAKE_CURRENT_SOURCE_DIR}/bundle.cmake]])"
  COMPONENT python)
