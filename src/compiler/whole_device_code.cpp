#include "compiler/whole_device_code.hpp"

#include "compiler/batch.hpp"

namespace kjit::compiler {

bool is_compiled_whole(const Unit& unit, const std::vector<Strings>& variants) {
  return variants[0].empty() || !unit.may_batch;
}

std::string linked_if_relocatable(std::string bytes, const Toolchain& toolchain, const Unit& unit,
                                  Workspace& workspace) {
  if (!unit.relocatable) {
    return bytes;
  }
  const std::string object = toolchain.vendor == Vendor::cuda ? "whole.cubin" : "whole.o";
  workspace.write(object, bytes);
  return backend_for(toolchain.vendor, Engine::driver)
      .link(toolchain, {Output::device, {}, unit.archs, true}, {object}, workspace);
}

std::optional<Strings> evident_symbols(const std::vector<binary::Kernel>& kernels,
                                       const Strings& expressions) {
  Strings symbols;
  for (const auto& expression : expressions) {
    const auto is_meant = [&](const binary::Kernel& kernel) {
      const std::string name =
          replace_all(binary::demangle(kernel.symbol), "(anonymous namespace)", "");
      return own_name(std::string_view(name).substr(0, name.find('('))) == own_name(expression);
    };
    if (std::ranges::count_if(kernels, is_meant) != 1) {
      return std::nullopt;
    }
    symbols.push_back(std::ranges::find_if(kernels, is_meant)->symbol);
  }
  return symbols;
}

}  // namespace kjit::compiler
