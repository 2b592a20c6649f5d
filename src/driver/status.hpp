#pragma once

#include "report/overview.hpp"

namespace kjit::driver {

struct StatusQuery {
  /// The request from the command line. What it leaves open is taken from the last build.
  Request request;
  /// The values of --arch.
  Strings archs;
  std::string out;
  cache::CachePlaces cache;
  /// Directories in which to look variants up, in place of judging the output directory.
  Strings aot;
  bool wants_overview = false;
};

/// The state of every artifact. The overview is empty unless `query.wants_overview` is set.
std::pair<report::Status, report::Overview> status_of(const StatusQuery& query,
                                                      Environment& environment);

}  // namespace kjit::driver
