find_package(Catch2 3 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(kjit_unit ${sources})
target_link_libraries(kjit_unit PRIVATE kjit_core Catch2::Catch2WithMain)
target_compile_definitions(kjit_unit PRIVATE KJIT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
add_test(NAME unit COMMAND kjit_unit)

if(KJIT_FUZZERS)
  file(GLOB sources CONFIGURE_DEPENDS fuzz/*.cpp)
  add_executable(kjit_fuzz ${sources})
  target_link_libraries(kjit_fuzz PRIVATE kjit_core)
  target_compile_definitions(kjit_fuzz PRIVATE KJIT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  # fuzz/confine.cpp stands between kjit and these calls.
  target_link_options(kjit_fuzz PRIVATE
    -fsanitize=fuzzer LINKER:--wrap=stat,--wrap=opendir,--wrap=realpath)
endif()
