#pragma once

#include <string>
#include <vector>

#include "embed/signature.hpp"

// C source that holds binaries, with a launcher for each kernel.

namespace kjit::embed {

/// A kernel in one binary.
struct EmbeddedKernel {
  /// Among the embedding's binaries.
  std::size_t image = 0;
  std::string variant;
  binary::Kernel kernel;
  Signature signature;
};

/// One C function, and the kernels that it chooses from.
struct Launcher {
  /// Without the prefix.
  std::string name;
  std::vector<EmbeddedKernel> kernels;
};

struct Embedding {
  /// Starts every name that the header declares.
  std::string prefix;
  Strings images;
  std::vector<Launcher> launchers;
};

/// Puts together the kernels that one function can launch, and gives each function a name of its
/// own. `short_names` are the variants that have one kernel only, and are called after it.
std::vector<Launcher> make_launchers(std::vector<EmbeddedKernel> kernels,
                                     const Strings& short_names);
/// Has only the characters of a C identifier.
std::string c_name(std::string_view text);

std::string prototype_of(const Launcher& launcher, const std::string& prefix);
std::string format_header(const Embedding& embedding);

struct SourceFile {
  std::string text;
  /// What must lie beside the source, under its name with ".bin" added. Empty if it is inline.
  std::string data;
};
/// `header` is the name to include.
SourceFile format_source(const Embedding& embedding, const std::string& header, bool is_inline);

}  // namespace kjit::embed
