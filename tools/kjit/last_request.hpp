#pragma once

#include "common.hpp"

namespace kjit {

/// What the command line leaves open is as it was in the last build.
Request request_or_last(const CommonOptions& common, const Selection& selection,
                        const Request& last, const Environment& environment);

}  // namespace kjit
