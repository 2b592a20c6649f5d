#include "report/compile_commands.hpp"

#include <nlohmann/json.hpp>
#include <set>

#include "report/clang_command.hpp"
#include "util/log.hpp"
#include "util/path.hpp"
#include "util/secrets.hpp"

namespace kjit::report {
namespace {

using plan::CompileCommand;

constexpr const char* kStubDirectory = ".kjit/include";

/// `arguments_of` gives nothing for a command that is to be left out.
std::string format_database(const build::OutputState& state,
                            const std::function<Strings(const CompileCommand&)>& arguments_of) {
  std::set<Digest> seen;
  Strings entries;
  for (const auto& record : state.build_log.records) {
    for (const auto& command : record.second.commands) {
      Strings arguments = arguments_of(command);
      std::ranges::transform(arguments, arguments.begin(), hide_manifest_secrets);
      if (!arguments.empty() && seen.insert(hash_value(arguments)).second) {
        entries.push_back(aot::dump_json(
            {{"directory", state.out}, {"file", command.file}, {"arguments", arguments}}));
      }
    }
  }
  return "[\n" + join(entries, ",\n") + "\n]\n";
}

/// An earlier build may have used a toolchain that is gone. Its commands then lack the headers.
Toolchain toolchain_or_none(plan::Planner& planner, Vendor vendor, compiler::Engine engine) {
  try {
    return planner.toolchains.of(vendor, engine).toolchain;
  } catch (const Error& error) {
    if (error.fault() != Fault::toolchain) {
      throw;
    }
    log::debug("for compile_commands.json: {}", error.what());
    return {};
  }
}

}  // namespace

bool write_compile_commands(plan::Planner& planner, const build::OutputState& state,
                            build::OutputDirectory& output) {
  std::map<std::pair<Vendor, compiler::Engine>, Toolchain> toolchains;
  const ToolchainFinder find = [&](Vendor vendor, compiler::Engine engine) -> const Toolchain& {
    const auto [known, is_new] = toolchains.try_emplace({vendor, engine});
    if (is_new) {
      known->second = toolchain_or_none(planner, vendor, engine);
    }
    return known->second;
  };
  const std::string stubs = path::join(planner.out, kStubDirectory);
  const std::string text = format_database(
      state, [&](const CompileCommand& command) { return clang_command(command, find, stubs); });
  const auto is_cuda = [](const auto& known) { return known.first.first == Vendor::cuda; };
  if (std::ranges::any_of(toolchains, is_cuda)) {
    for (const char* header : kStubHeaders) {
      output.write(path::join(kStubDirectory, header),
                   "// clang includes this header, which not every CUDA toolkit has.\n");
    }
  }
  return output.offer(build::kDatabaseFile, text);
}

std::string format_exact_commands(const build::OutputState& state) {
  return format_database(state, &CompileCommand::arguments);
}

}  // namespace kjit::report
