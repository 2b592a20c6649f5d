#pragma once

#include <string>

#include "runtime/driver.hpp"
#include "util/environment.hpp"

// What libkjit finds by itself on the machine, without starting a process.

namespace kjit::runtime {

/// Opened on first use. Throws where the vendor has no driver or no GPU here.
Driver& driver_of(Vendor vendor);
/// The calling thread's GPU, NVIDIA's before AMD's. Null where the machine has none; `why` then
/// says what was tried.
const target::Gpu* current_gpu(std::string* why = nullptr);

/// Where Python packages are installed, as far as can be told without an interpreter.
Strings site_directories(const Environment& environment);
/// The AOT directories that wheels from `kjit pack` put there.
Strings installed_wheels(const Strings& sites);
/// The kjit that belongs to this libkjit, else the one on PATH, else nothing.
std::string find_executable(const Environment& environment);

}  // namespace kjit::runtime
