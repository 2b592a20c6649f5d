#pragma once

#include <string>
#include <string_view>

#include "util/environment.hpp"

// A secret is the login or the query of a URL, or the value of a variable that is named like one,
// such as API_TOKEN. None may reach a file or a message.

namespace kjit::inline util {

/// The URL without its login, query and fragment. Where it can be read in two ways, it lacks
/// whatever is a secret in either.
std::string public_url(std::string_view url);
/// Where the login ends in what follows "://", or npos. A password may hold `/`, `?` and `#`.
std::size_t end_of_login(std::string_view rest);

/// Takes note of the secrets among these variables, for `hide_secrets`.
void note_secrets(const Variables& variables);
/// Registers a variable that a manifest uses. Returns whether it holds a secret, which is then
/// hidden in keys and commands too.
bool note_if_secret(const std::string& name, const std::string& value);

/// Replaces every secret with ***, for messages and logs.
std::string hide_secrets(std::string_view text);
/// Replaces only the secrets of a manifest's variables with ***, for commands and results.
std::string hide_manifest_secrets(std::string_view text);
/// Replaces the secrets of URLs and of a manifest's variables with their hashes, for cache keys.
std::string digest_secrets(std::string text);

}  // namespace kjit::inline util
