#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "binary/kernels.hpp"
#include "target/arch.hpp"
#include "util/hash.hpp"

namespace kjit::aot {

/// What is known of a built file from its bytes alone.
struct Contents {
  std::string sha256;
  std::uint64_t bytes = 0;
  std::vector<binary::Kernel> kernels;
  /// For a library: the oldest glibc that loads it, and the libraries that it needs.
  std::string glibc;
  Strings needs;
  KJIT_FIELDS(sha256, bytes, kernels, glibc, needs)
};

/// A spec's "matrix" and "variants", as one JSON object that its artifacts share.
using Choices = std::shared_ptr<const nlohmann::ordered_json>;

/// One file of an AOT directory.
struct Artifact {
  std::string name;
  std::string spec;
  /// The variant's place in the matrix, as the text of a JSON object.
  std::string params = "{}";
  Vendor vendor = Vendor::cuda;
  Archs archs;
  /// Relative to the AOT directory.
  std::string path;
  Contents contents;
  /// A hash of all that went into the file.
  Digest inputs;
  std::string toolkit_version;
  std::string host_cpu;
  /// Identifies what the artifact was made from, apart from the toolchain. Empty where that is
  /// unknown.
  std::string sources;
  /// The directories of prebuilt files that it needs, relative to the AOT directory.
  Strings downloads;
  KJIT_FIELDS(name, spec, params, vendor, archs, path, contents, inputs, toolkit_version, host_cpu,
              sources, downloads)

  /// The parameters that its spec did not derive.
  Strings chosen;
  /// The spec's choices. Null for a spec without parameters, and from an index that lacks them.
  Choices choices;
};

/// An artifact that belongs in an AOT directory and is not there.
struct Lack {
  enum class Why : std::uint8_t { failed, stopped, removed };

  std::string name;
  std::string spec;
  Archs archs;
  std::string path;
  Why why = Why::failed;
};

/// A file that artifacts need: a library in lib/, or a download in prebuilt/.
struct Runtime {
  std::string path;
  std::string sha256;
  std::uint64_t bytes = 0;
  KJIT_FIELDS(path, sha256, bytes)
};

}  // namespace kjit::aot

namespace kjit {
using aot::Artifact;
}  // namespace kjit
