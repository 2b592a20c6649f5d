#pragma once

#include <functional>

#include "build/output_state.hpp"
#include "spec/pick.hpp"

namespace kjit::build {

/// Whether a file is what the picked variant's sources give today, judged without a toolkit. The
/// expander must answer with the artifact's toolkit version.
plan::Provenance::Verdict compare_prebuilt(const spec::Pick& pick, const Artifact& artifact,
                                           spec::Expander& expander, plan::Provenance& provenance);

/// The row of what an AOT directory should hold and does not.
Row row_of(const aot::Lack& lack);

/// The rows of an output directory that keep it from being shipped, whichever build left them:
/// what failed or was removed, and what is stale where its sources are present.
std::vector<Row> faults_of(const std::string& out, BuildLog build_log,
                           const std::function<bool(const Artifact&)>& is_wanted,
                           const cache::CachePlaces& cache, Environment environment);

}  // namespace kjit::build
