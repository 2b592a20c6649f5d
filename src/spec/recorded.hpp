#pragma once

#include <optional>
#include <vector>

#include "aot/workload.hpp"
#include "spec/manifest.hpp"
#include "util/place.hpp"

// A record of variants, read as a manifest.

namespace kjit::spec {

struct RecordedVariant {
  aot::Recorded recorded;
  Place place;
};

/// Parses a record of variants; returns nothing for any other manifest. Throws Fault::usage.
std::optional<std::vector<RecordedVariant>> parse_record(std::string_view text,
                                                         const std::string& path);
/// The specs that a recorded variant names for itself; none where its manifest is unknown or gone.
std::vector<Spec> specs_of(const aot::Recorded& recorded, Disk& disk);
/// Adds each variant to its spec among `specs`, or adds that spec with the recorded variants alone.
void add_recorded(const std::vector<RecordedVariant>& variants, std::vector<Spec>& specs,
                  Disk& disk);

}  // namespace kjit::spec
