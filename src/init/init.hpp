#pragma once

#include "init/manifest.hpp"
#include "util/environment.hpp"

namespace kjit::init {

struct InitOptions {
  DraftOptions draft;
  std::string from;
  std::string manifest = "kjit.json";
  bool starter = false;
  bool force = false;
};

/// Writes the manifest, or the starter project, and returns what to print. `archs` are the values
/// of --arch.
std::string init_project(InitOptions flags, const Strings& archs, bool json,
                         const Environment& environment);

}  // namespace kjit::init
