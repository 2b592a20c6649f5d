#include "commands.hpp"

#include <map>

namespace kjit {
namespace {

std::multimap<int, Subcommand (*)()>& registered() {
  static std::multimap<int, Subcommand (*)()> commands;
  return commands;
}

}  // namespace

Registration::Registration(int rank, Subcommand (*describe)()) {
  registered().emplace(rank, describe);
}

std::vector<Subcommand> all_commands() {
  std::vector<Subcommand> commands;
  for (const auto& [rank, describe] : registered()) {
    commands.push_back(describe());
  }
  return commands;
}

Options common_options(CommonOptions& common) {
  return {{"--arch", "LIST", "Architectures, such as sm_80,sm_90a,gfx942", &common.archs},
          {"--out", "DIR", "The output directory (kjit-out)", &common.out},
          {"--cache-dir", "DIR", "The cache (KJIT_CACHE_DIR)", &common.cache_dir},
          {"--cache-layer", "DIR", "A further cache that is only read", &common.cache_layers},
          {"--json", "", "Print the result as JSON", &common.json},
          {"-v,--verbose", "", "Show reasons, commands and cached warnings", &common.verbose},
          {"-q,--quiet", "", "Show only warnings and errors", &common.quiet}};
}

}  // namespace kjit
