#include "util/environment.hpp"

#include <unistd.h>

#include "util/hash.hpp"
#include "util/path.hpp"

namespace kjit::inline util {

Environment Environment::of_process() {
  Variables variables;
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text(*entry);
    if (const auto equals = text.find('='); equals != std::string_view::npos) {
      variables.emplace(text.substr(0, equals), text.substr(equals + 1));
    }
  }
  return Environment(std::move(variables));
}

const std::string& Environment::get(const std::string& name) const {
  const auto [entry, is_new] = consulted_.try_emplace(name);
  if (is_new && name == "*") {
    entry->second = hash_value(without_shell_state(variables_)).hex();
  } else if (is_new && variables_.contains(name)) {
    entry->second = variables_.at(name);
  }
  return entry->second;
}

Strings Environment::paths(const std::string& name) const {
  Strings paths;
  for (const auto entry : split(get(name), ":")) {
    add_once(paths, path::absolute(entry));
  }
  return paths;
}

void Environment::fall_back_on(const Variables& variables) {
  variables_.insert(variables.begin(), variables.end());
  consulted_.clear();
}

Variables without_shell_state(Variables variables) {
  // kjit gives each program a TMPDIR of its own.
  for (const char* name : {"_", "PWD", "OLDPWD", "SHLVL", "TMPDIR"}) {
    variables.erase(name);
  }
  return variables;
}

bool is_switched_on(const std::string& value) {
  return !is_one_of(lower(trim(value)), {"", "0", "false", "no", "off"});
}

}  // namespace kjit::inline util
