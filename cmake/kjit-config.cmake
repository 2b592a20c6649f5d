# find_package(kjit) gives kjit::kjit (libkjit), kjit::executable and kjit_add_kernels().
cmake_policy(PUSH)
cmake_policy(VERSION 3.18...3.25)

if(NOT TARGET kjit::kjit)
  get_filename_component(_kjit_prefix "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
  get_filename_component(_kjit_prefix "${_kjit_prefix}/../../.." ABSOLUTE)
  add_library(kjit::kjit SHARED IMPORTED)
  set_target_properties(kjit::kjit PROPERTIES
    IMPORTED_LOCATION "${_kjit_prefix}/lib/libkjit.so"
    IMPORTED_SONAME libkjit.so
    INTERFACE_INCLUDE_DIRECTORIES "${_kjit_prefix}/include")
  # For kjit.hpp. A project in C alone knows no such feature.
  if(CMAKE_CXX_COMPILER_LOADED)
    set_property(TARGET kjit::kjit PROPERTY INTERFACE_COMPILE_FEATURES cxx_std_17)
  endif()
  add_executable(kjit::executable IMPORTED)
  set_property(TARGET kjit::executable PROPERTY IMPORTED_LOCATION "${_kjit_prefix}/bin/kjit")
  unset(_kjit_prefix)
endif()

# kjit_add_kernels(NAME SPECS file... [ARCHS arch...] [OUT directory] [OPTIONS word...]
#                  [DESTINATION directory] [EXCLUDE_FROM_ALL])
#
# A target that runs `kjit build`. It runs in every build, since only kjit knows what the kernels
# depend on. Sets NAME_AOT_DIR, and the target's property KJIT_AOT_DIR.
function(kjit_add_kernels name)
  cmake_parse_arguments(PARSE_ARGV 1 arg EXCLUDE_FROM_ALL "OUT;DESTINATION" "SPECS;ARCHS;OPTIONS")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "kjit_add_kernels does not take '${arg_UNPARSED_ARGUMENTS}'")
  endif()
  if(NOT arg_SPECS)
    message(FATAL_ERROR "kjit_add_kernels needs SPECS")
  endif()
  if(NOT arg_OUT)
    set(arg_OUT ${name})
  endif()
  get_filename_component(out "${arg_OUT}" ABSOLUTE BASE_DIR "${CMAKE_CURRENT_BINARY_DIR}")

  set(archs ${arg_ARCHS})
  if(NOT archs)
    # CMake writes 90a for code and PTX, 90a-real for the code, and 90a-virtual for the PTX.
    foreach(arch IN LISTS CMAKE_CUDA_ARCHITECTURES)
      if(arch MATCHES "^([0-9]+[af]?)(-real)?$")
        list(APPEND archs sm_${CMAKE_MATCH_1})
      endif()
      if(arch MATCHES "^([0-9]+[af]?)(-virtual)?$")
        list(APPEND archs compute_${CMAKE_MATCH_1})
      endif()
    endforeach()
    list(APPEND archs ${CMAKE_HIP_ARCHITECTURES})
    list(FILTER archs INCLUDE REGEX "^(sm_|compute_|gfx)")
  endif()
  set(options ${arg_OPTIONS})
  if(archs)
    list(JOIN archs "," archs)
    list(APPEND options --arch ${archs})
  endif()
  if(CMAKE_CUDA_COMPILER_ID STREQUAL "NVIDIA" AND NOT "--nvcc" IN_LIST options)
    list(APPEND options --nvcc "${CMAKE_CUDA_COMPILER}")
  endif()

  set(all ALL)
  if(arg_EXCLUDE_FROM_ALL)
    set(all)
  endif()
  add_custom_target(${name} ${all}
    COMMAND kjit::executable build ${arg_SPECS} --out "${out}" ${options}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Building the kernels of ${name}"
    USES_TERMINAL VERBATIM)
  set_property(TARGET ${name} PROPERTY KJIT_AOT_DIR "${out}/aot")
  set(${name}_AOT_DIR "${out}/aot" PARENT_SCOPE)
  if(arg_DESTINATION)
    install(DIRECTORY "${out}/aot/" DESTINATION "${arg_DESTINATION}" USE_SOURCE_PERMISSIONS)
  endif()
endfunction()

cmake_policy(POP)
