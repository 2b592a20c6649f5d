#include "exec/flag_check.hpp"

#include <fmt/format.h>

#include "compiler/host/backend.hpp"
#include "compiler/macros.hpp"

namespace kjit::exec {
namespace {

/// Whether every supported compiler takes the unit's flags, so that there is no need to ask.
bool has_only_common_flags(const compiler::Unit& unit) {
  const auto has_features = [](const Arch& arch) { return contains(arch.name, ":"); };
  const auto is_common = [](const compiler::Argument& flag) {
    return flag.is_macro() || flag.role == compiler::Role::include_directory ||
           is_one_of(flag.words[0], {"-std=c++17", "-O3"});
  };
  return std::ranges::none_of(unit.archs, has_features) &&
         std::ranges::all_of(compiler::parse_arguments(unit.dialect, unit.flags), is_common);
}

const Place* place_of(const Step& step, std::string_view flag_error) {
  const Place* any = nullptr;
  for (std::size_t i = 0; i < step.unit.flags.size(); ++i) {
    const std::string& flag = step.unit.flags[i];
    if (step.flag_places[i] == nullptr || flag.starts_with("-I") || flag.starts_with("inc") ||
        flag == "-isystem" || flag.starts_with("-D")) {
      continue;
    }
    const auto is_named = [&](std::string_view part) {
      return part.size() > 3 &&
             contains(flag_error, part.substr(part.find_first_not_of('-') % part.size()));
    };
    if (std::ranges::any_of(split(flag, "="), is_named)) {
      return step.flag_places[i];
    }
    any = any == nullptr ? step.flag_places[i] : any;
  }
  return any;
}

}  // namespace

void FlagCheck::check(const std::vector<Step>& steps, View& view) {
  for (const auto& step : steps) {
    const compiler::Unit& unit = step.unit;
    if (step.kind != Step::Kind::compile || step.engine == compiler::Engine::triton ||
        has_only_common_flags(unit)) {
      continue;
    }
    const Toolchain& toolchain = view.toolchains.of(step.vendor, step.engine).toolchain;
    const compiler::Backend& backend = compiler::backend_for(step.vendor, step.engine);
    const bool is_host = unit.archs.empty();
    const Strings command =
        is_host ? compiler::host_command(toolchain, unit) : backend.command(toolchain, unit);
    if (!accepted_.insert(compiler::without_macros(unit.dialect, command)).second) {
      continue;
    }
    compiler::Workspace workspace(
        {scratch_base(view.environment), compiler::compiler_environment(view.environment)});
    workspace.link(step.paths);
    const std::string flag_error = is_host ? compiler::host_flag_error(toolchain, unit, workspace)
                                           : backend.flag_error(toolchain, unit, workspace);
    if (flag_error.empty()) {
      continue;
    }
    const std::string what = fmt::format("the {} refuses to build {}: {}",
                                         is_host ? "host compiler" : "toolkit " + toolchain.version,
                                         step.goals[0].label, flag_error);
    const Place* place = place_of(step, flag_error);
    const bool is_joined =
        std::ranges::any_of(compiler::without_macros(unit.dialect, unit.flags),
                            [](const auto& flag) { return contains(flag, " -"); });
    const char* remedy = is_joined ? "give each argument as an element of its own" : "";
    throw place == nullptr ? Error(Fault::usage, what, remedy) : place->error(what, remedy);
  }
}

}  // namespace kjit::exec
