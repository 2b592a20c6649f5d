#pragma once

#include "compiler/backend.hpp"

namespace kjit::compiler {

/// hipcc, amdclang++ or any clang++ with ROCm's headers and device libraries.
class Hip : public Backend {
 public:
  Location locate(const ToolChoices& choices, const Environment& environment,
                  Disk& disk) const override;
  Toolchain probe(const Location& location, const Environment& environment, Workspace& workspace,
                  Disk& disk) const override;
  [[nodiscard]] Strings debug_flags(bool debug) const override;
  [[nodiscard]] Strings command(const Toolchain& toolchain, const Unit& unit) const override;
  std::string flag_error(const Toolchain& toolchain, const Unit& unit,
                         Workspace& workspace) const override;
  std::unique_ptr<Compilation> start(const Toolchain& toolchain, const Unit& unit,
                                     Workspace& workspace) const override;
  std::string link(const Toolchain& toolchain, const Link& link, const Strings& objects,
                   Workspace& workspace) const override;
};

}  // namespace kjit::compiler
