#pragma once

#include <fmt/format.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <functional>
#include <string>

#include "util/error.hpp"
#include "util/file.hpp"
#include "util/path.hpp"
#include "util/temporary.hpp"

namespace kjit {

using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::EndsWith;

/// A real directory that lasts as long as the object.
class TestDirectory {
 public:
  [[nodiscard]] const std::string& path() const { return scratch_.path(); }
  std::string operator/(std::string_view name) const { return path::join(path(), name); }
  void write(std::string_view name, std::string_view text = "") const {
    write_file(*this / name, text);
  }

 private:
  Scratch scratch_{scratch_base(Environment::of_process())};
};

/// The message of the error that `action` must throw.
inline std::string refusal(const std::function<void()>& action, Fault fault = Fault::usage) {
  try {
    action();
  } catch (const Error& error) {
    CHECK(error.fault() == fault);
    return error.what();
  }
  FAIL("nothing was refused");
  return {};
}

inline std::string golden_path(std::string_view name) {
  return path::join(KJIT_SOURCE_DIR "/tests/golden", name);
}

/// A golden file is never rewritten: other bytes need a new version, and so a new file. One that
/// is missing is written, and fails the test once.
inline void check_golden(std::string_view name, const std::string& bytes) {
  const auto golden = try_read_file(golden_path(name));
  if (!golden) {
    write_file(golden_path(name), bytes);
  }
  INFO(name << (golden ? " differs: raise the format's version" : " is new: review it"));
  CHECK(golden.value_or("") == bytes);
}

}  // namespace kjit
