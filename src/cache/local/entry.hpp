#pragma once

#include <string>
#include <vector>

#include "aot/artifact.hpp"
#include "cache/local/inputs.hpp"
#include "cache/local/key.hpp"

namespace kjit::cache {

/// What one step made. An entry's file is this struct as a record, followed by the payload.
struct Entry {
  Key key;
  Inputs inputs;
  /// The variants and specs that it was made for, for clear-cache.
  Strings names;
  /// The compiler's warnings, with logical paths.
  std::string log;
  Digest payload;
  aot::Contents contents;
  /// For merged sources that do not compile, there is no payload but the groups to try instead.
  std::vector<std::vector<std::size_t>> groups;
  KJIT_FIELDS(key, inputs, names, log, payload, contents, groups)
};

/// An entry and its file.
struct Stored {
  std::string path;
  Entry entry;
  KJIT_FIELDS(path, entry)
};

}  // namespace kjit::cache

namespace kjit {
using cache::Entry;
}  // namespace kjit
