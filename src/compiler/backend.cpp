#include "compiler/backend.hpp"

#include "compiler/hip/backend.hpp"
#include "compiler/host/backend.hpp"
#include "compiler/nvcc/backend.hpp"

namespace kjit::compiler {

const Backend& backend_for(Vendor vendor, Engine engine) {
  if (engine != Engine::driver) {
    return engine == Engine::rtc ? rtc_backend(vendor) : triton_backend(vendor);
  }
  static const Nvcc nvcc;
  static const Hip hip;
  return vendor == Vendor::cuda ? static_cast<const Backend&>(nvcc) : hip;
}

std::unique_ptr<Compilation> start_compilation(const Toolchain& toolchain, const Unit& unit,
                                               Workspace& workspace) {
  return unit.archs.empty()
             ? start_host_compilation(toolchain, unit, workspace)
             : backend_for(toolchain.vendor, toolchain.engine).start(toolchain, unit, workspace);
}

}  // namespace kjit::compiler
