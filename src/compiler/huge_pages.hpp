#pragma once

#include "util/environment.hpp"

namespace kjit::compiler {

/// `variables`, with what has a compiler keep its heap in huge pages. That changes only its speed.
/// KJIT_NO_HUGE_PAGES leaves them as they are.
Variables with_huge_pages(Variables variables);

}  // namespace kjit::compiler
