#pragma once

#include "build/builder.hpp"

namespace kjit::build {

/// For `build --aot`: gives each state that has no product the file that one of the AOT
/// directories holds from the same inputs. `is_prebuilt` tells such a product.
void reuse_prebuilt(plan::Planner& planner, std::vector<VariantState>& states,
                    const Strings& directories);

}  // namespace kjit::build
