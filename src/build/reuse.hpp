#pragma once

#include "build/builder.hpp"

namespace kjit {

/// For `build --aot`: gives each standing that has no product the file that one of the AOT
/// directories holds from the same inputs. `is_prebuilt` tells such a product.
void reuse_prebuilt(Project& project, std::vector<Standing>& standings, const Strings& directories);

}  // namespace kjit
