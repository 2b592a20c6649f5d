#pragma once

#include "init/manifest.hpp"

namespace kjit::init {

/// One command, in kjit's terms.
struct Translated {
  NewSource source;
  Vendor vendor = Vendor::cuda;
  std::string target;
  bool relocatable = false;
};

/// Translates a command that compiles `file` in `directory`. Adds its architectures and notes to
/// `manifest`.
Translated translate_command(const std::string& directory, const std::string& file,
                             const Strings& words, NewManifest& manifest, Disk& disk);

}  // namespace kjit::init
