#include "report/compile_commands.hpp"

#include <nlohmann/json.hpp>
#include <set>

#include "base/log.hpp"
#include "base/path.hpp"
#include "base/secrets.hpp"
#include "report/clang_command.hpp"

namespace kjit {
namespace {

constexpr const char* kClangStandIns = ".kjit/include";

/// `arguments_of` gives nothing for a command that is to be left out.
std::string format_database(const Project& project,
                            const std::function<Strings(const CompileCommand&)>& arguments_of) {
  std::set<Digest> seen;
  Strings entries;
  for (const auto& record : project.ledger.records) {
    for (const auto& command : record.second.commands) {
      Strings arguments = arguments_of(command);
      std::ranges::transform(arguments, arguments.begin(), hide_manifest_secrets);
      if (!arguments.empty() && seen.insert(hash_value(arguments)).second) {
        entries.push_back(dump_json(
            {{"directory", project.out}, {"file", command.file}, {"arguments", arguments}}));
      }
    }
  }
  return "[\n" + join(entries, ",\n") + "\n]\n";
}

/// An earlier build may have used a toolchain that is gone. Its commands then lack the headers.
Toolchain toolchain_or_none(Project& project, Vendor vendor, Engine engine) {
  try {
    return project.toolchains.of(vendor, engine).toolchain;
  } catch (const Error& error) {
    if (error.fault() != Fault::toolchain) {
      throw;
    }
    log::debug("for compile_commands.json: {}", error.what());
    return {};
  }
}

}  // namespace

bool write_compile_commands(Project& project, OutputDirectory& output) {
  std::map<std::pair<Vendor, Engine>, Toolchain> toolchains;
  const ToolchainFinder find = [&](Vendor vendor, Engine engine) -> const Toolchain& {
    const auto [known, is_new] = toolchains.try_emplace({vendor, engine});
    if (is_new) {
      known->second = toolchain_or_none(project, vendor, engine);
    }
    return known->second;
  };
  const std::string stand_ins = path::join(project.out, kClangStandIns);
  const std::string text = format_database(project, [&](const CompileCommand& command) {
    return clang_command(command, find, stand_ins);
  });
  const auto is_cuda = [](const auto& known) { return known.first.first == Vendor::cuda; };
  if (std::ranges::any_of(toolchains, is_cuda)) {
    for (const char* header : kHeadersThatClangExpects) {
      output.write(path::join(kClangStandIns, header),
                   "// clang includes this header, which not every CUDA toolkit has.\n");
    }
  }
  return output.offer(kDatabaseFile, text);
}

std::string format_exact_commands(const Project& project) {
  return format_database(project, [](const CompileCommand& command) { return command.arguments; });
}

}  // namespace kjit
