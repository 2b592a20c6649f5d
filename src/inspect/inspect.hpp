#pragma once

#include "inspect/binaries.hpp"

namespace kjit::inspect {

struct InspectOptions : BinaryFilter {
  std::string stage;
  std::string threads;
  std::string dynamic_shared;
  bool diff = false;
  bool check = false;
  Strings fail_on;
};

struct Inspection {
  std::string text;
  /// False where --check or --fail-on found a regression.
  bool passes = true;
  /// Set where there is no kernel to show; `text` is still to be printed.
  std::optional<Error> error;
};

Inspection inspect(Binaries& binaries, const InspectOptions& options, bool json);

}  // namespace kjit::inspect
