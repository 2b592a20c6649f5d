#include "build/flag_check.hpp"

#include <fmt/format.h>

#include "toolchain/host.hpp"
#include "toolchain/macros.hpp"

namespace kjit {
namespace {

/// Flags that every supported compiler takes.
bool is_beyond_doubt(const Unit& unit) {
  return std::ranges::none_of(unit.archs,
                              [](const Arch& arch) { return contains(arch.name, ":"); }) &&
         std::ranges::all_of(parse_arguments(unit.dialect, unit.flags), [](const Argument& flag) {
           return flag.is_macro() || flag.role == Argument::Role::include_directory ||
                  is_one_of(flag.words[0], {"-std=c++17", "-O3"});
         });
}

const Place* place_of(const Action& action, std::string_view objection) {
  const Place* any = nullptr;
  for (std::size_t i = 0; i < action.unit.flags.size(); ++i) {
    const std::string& flag = action.unit.flags[i];
    if (action.flag_places[i] == nullptr || flag.starts_with("-I") || flag.starts_with("inc") ||
        flag == "-isystem" || flag.starts_with("-D")) {
      continue;
    }
    const auto parts = split(flag, "=");
    if (std::ranges::any_of(parts, [&](auto part) {
          return part.size() > 3 &&
                 contains(objection, part.substr(part.find_first_not_of('-') % part.size()));
        })) {
      return action.flag_places[i];
    }
    any = any == nullptr ? action.flag_places[i] : any;
  }
  return any;
}

}  // namespace

void FlagCheck::check(const std::vector<Action>& actions, Project& project) {
  for (const auto& action : actions) {
    const Unit& unit = action.unit;
    if (action.kind != Action::Kind::compile || action.engine == Engine::triton ||
        is_beyond_doubt(unit)) {
      continue;
    }
    const Toolchain& toolchain = project.toolchains.of(action.vendor, action.engine).toolchain;
    const Backend& backend = backend_for(action.vendor, action.engine);
    const bool is_host = unit.archs.empty();
    if (!accepted_
             .insert(without_macros(unit.dialect, is_host ? host_command(toolchain, unit)
                                                          : backend.command(toolchain, unit)))
             .second) {
      continue;
    }
    Workspace workspace(
        {scratch_base(project.environment), compiler_environment(project.environment)});
    workspace.link(action.roots);
    const std::string objection = is_host ? host_objection(toolchain, unit, workspace)
                                          : backend.objection(toolchain, unit, workspace);
    if (objection.empty()) {
      continue;
    }
    const std::string what = fmt::format("the {} refuses to build {}: {}",
                                         is_host ? "host compiler" : "toolkit " + toolchain.version,
                                         action.goals[0].label, objection);
    const Place* place = place_of(action, objection);
    const bool is_joined =
        std::ranges::any_of(without_macros(unit.dialect, unit.flags),
                            [](const auto& flag) { return contains(flag, " -"); });
    const char* remedy = is_joined ? "give each argument as an element of its own" : "";
    throw place == nullptr ? Error(Fault::usage, what, remedy) : place->error(what, remedy);
  }
}

}  // namespace kjit
