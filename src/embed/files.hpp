#pragma once

#include "inspect/binaries.hpp"

namespace kjit::embed {

struct EmbedOptions : inspect::BinaryFilter {
  std::string output;
  std::string prefix;
  std::string data;
  Strings signatures;
};

/// Writes the C files, by default under `out`, and returns the report.
std::string write_embedding(inspect::Binaries& binaries, const EmbedOptions& options,
                            const std::string& out, bool json);

}  // namespace kjit::embed
