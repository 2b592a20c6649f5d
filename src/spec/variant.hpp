#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "spec/manifest.hpp"
#include "util/place.hpp"

namespace kjit::spec {

/// A file that is made from a template for one variant.
struct Rendering {
  std::string name;
  std::string template_path;
  bool needs_jinja = false;
  /// The file's text, or where it needs Jinja2, the names that the template sees, as JSON.
  std::string text;
};

struct Source {
  /// The absolute path of the source, or of its template where there is a rendering.
  std::string path;
  std::optional<Rendering> rendering;
  compiler::Language language = compiler::Language::gpu;
  Archs archs;
  /// Its own flags and, as -D, its own defines.
  Texts flags;
};

struct Generator {
  /// An argument that names a file is an absolute path, and is among the inputs.
  Strings command;
  /// Absolute paths, each with a name that is the same wherever the project lies.
  std::vector<std::pair<std::string, std::string>> inputs;
  const Place* place = nullptr;
};

struct Unity {
  /// Globs on file names. Without groups, all sources that can share a unit may.
  std::optional<std::vector<Strings>> groups;
  /// Identifiers that get a suffix in each merged source.
  Strings apart;
};

/// A directory on a server, pinned by the SHA-256 of its checksums.txt.
struct PrebuiltPin {
  std::string url;
  std::string sha256;
};

struct TritonKernel;

/// A spec for one combination of parameters and one target: the recipe of one artifact.
struct Variant {
  const Spec* spec = nullptr;
  std::string name;
  /// The matrix's values and the derived ones, as the text of a JSON object.
  std::string params;
  /// The names of the parameters that are not derived.
  Strings chosen;
  Vendor vendor = Vendor::cuda;
  Archs archs;
  /// Why the variant is not built. If this is set, none of the fields below is.
  std::string skipped;

  compiler::Engine engine = compiler::Engine::driver;
  std::shared_ptr<const TritonKernel> triton;
  std::string filename;
  std::vector<Source> sources;
  std::vector<Rendering> generated;
  std::optional<Generator> generator;
  std::optional<Unity> unity;
  Strings kernels;
  /// The most that a kernel may have of "registers", "spill_bytes" and "shared_bytes".
  std::map<std::string, std::uint64_t> limits;
  /// Absolute paths of files to link in, by symbol.
  std::map<std::string, std::string> embedded;
  std::vector<PrebuiltPin> prebuilt;
  /// Include directories as -I and -isystem flags, and macros as -D flags.
  Texts include_flags;
  Texts defines;
  Texts host_flags;
  Texts gpu_flags;
  Texts link_flags;
  /// Globs on the symbols that the loading process has.
  Strings allow_undefined;
  bool needs_device_linking = false;
};

/// "a.cu" for "a.cu.inja" and "a.cu.jinja".
std::string without_template_suffix(const std::string& path);
/// A file's language by its extension. A header counts as GPU code.
std::optional<compiler::Language> language_of(const std::string& path);
bool is_header(const std::string& path);

}  // namespace kjit::spec

namespace kjit {
using spec::Variant;
}  // namespace kjit
