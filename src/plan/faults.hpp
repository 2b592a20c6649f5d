#pragma once

#include <functional>

#include "plan/project.hpp"
#include "spec/pick.hpp"

namespace kjit {

/// Whether a file is what the picked variant's sources give today, judged without a toolkit. The
/// expander must answer with the artifact's toolkit version.
Provenance::Verdict compare_prebuilt(const Pick& pick, const Artifact& artifact, Expander& expander,
                                     Provenance& provenance);

/// The row of what an AOT directory should hold and does not.
Row row_of(const Lack& lack);

/// The rows of an output directory that keep it from being shipped, whichever build left them:
/// what failed or was removed, and what is stale where its sources are present.
std::vector<Row> faults_of(const std::string& out, Ledger ledger,
                           const std::function<bool(const Artifact&)>& is_wanted,
                           const CachePlaces& cache, Environment environment);

}  // namespace kjit
