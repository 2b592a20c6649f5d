#pragma once

#include <string>
#include <vector>

#include "embed/signature.hpp"

// C source that holds binaries, with a launcher for each kernel.

namespace kjit::embed {

/// A kernel in one binary.
struct EmbeddedKernel {
  /// An index into `Embedding::images`.
  std::size_t image = 0;
  std::string variant;
  binary::Kernel kernel;
  Signature signature;
};

/// One C function, and the kernels that it chooses from.
struct Launcher {
  /// The function's name, without the prefix.
  std::string name;
  std::vector<EmbeddedKernel> kernels;
};

struct Embedding {
  /// The prefix of every name that the header declares.
  std::string prefix;
  Strings images;
  std::vector<Launcher> launchers;
};

/// Groups the kernels that one function can launch, and gives each function a unique name.
/// `short_names` are the variants with a single kernel, whose launcher is named after the variant.
std::vector<Launcher> make_launchers(std::vector<EmbeddedKernel> kernels,
                                     const Strings& short_names);
/// `text` with only the characters of a C identifier, and "_" between its words.
std::string c_name(std::string_view text);

std::string prototype_of(const Launcher& launcher, const std::string& prefix);
std::string format_header(const Embedding& embedding);

struct SourceFile {
  std::string text;
  /// The content of the data file, whose name is the source's plus ".bin". Empty for inline data.
  std::string data;
};
/// Writes the C source. `header` is the file name that it includes.
SourceFile format_source(const Embedding& embedding, const std::string& header, bool is_inline);

}  // namespace kjit::embed
