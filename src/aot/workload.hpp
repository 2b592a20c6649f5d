#pragma once

#include <string>

// The file that KJIT_RECORD names: {"version": 1, "recorded": [...]}, one variant to a line. It is
// a manifest, which `kjit build` and `kjit status` take.

namespace kjit::aot {

/// A variant that was asked for.
struct Recorded {
  /// The name of a variant or of a spec.
  std::string name;
  /// The text of a JSON object.
  std::string params = "{}";
  /// The absolute path of the manifest that has the spec; empty where that is not known.
  std::string manifest;
  /// For a spec that has no file, its text. Its paths start beside `manifest`.
  std::string definition;
};

/// Adds the variant unless the file has it. Processes take turns, and a reader sees a whole file.
/// Throws where the file cannot be written or is something else, and leaves it as it is.
void record_variant(const std::string& file, const Recorded& variant);

}  // namespace kjit::aot
