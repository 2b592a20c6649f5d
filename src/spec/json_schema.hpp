#pragma once

#include <string_view>

namespace kjit {

/// What schema.hpp checks, as a JSON Schema. tests/e2e/test_schema.py compares the two.
std::string_view manifest_json_schema();

}  // namespace kjit
