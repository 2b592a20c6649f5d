#pragma once

#include "util/environment.hpp"

namespace kjit::compiler {

/// Adds the variables that make a compiler keep its heap in huge pages, which changes only its
/// speed. With KJIT_NO_HUGE_PAGES, nothing is added.
Variables with_huge_pages(Variables variables);

}  // namespace kjit::compiler
