# tests/e2e/runtime prepares kernels and a stand-in driver for this program, and runs it.
find_package(Catch2 3 REQUIRED)
add_executable(kjit_runtime_test runtime_test.cpp)
target_link_libraries(kjit_runtime_test PRIVATE
  kjit_runtime Catch2::Catch2WithMain Threads::Threads ${CMAKE_DL_LIBS})
