#pragma once

#include "report/overview.hpp"

namespace kjit::driver {

struct StatusQuery {
  /// As the command line gives it. What it leaves open is as in the last build.
  Request request;
  /// The values of --arch.
  Strings archs;
  std::string out;
  cache::CachePlaces cache;
  /// Directories in which to look variants up, in place of judging the output directory.
  Strings aot;
  bool wants_overview = false;
};

/// The overview is empty unless it is wanted.
std::pair<report::Status, report::Overview> status_of(const StatusQuery& query,
                                                      Environment& environment);

}  // namespace kjit::driver
