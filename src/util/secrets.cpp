#include "util/secrets.hpp"

#include <unistd.h>

#include <functional>
#include <mutex>

#include "util/hash.hpp"
#include "util/path.hpp"

namespace kjit::inline util {
namespace {

constexpr auto kNotFound = std::string_view::npos;
constexpr std::string_view kSchemeEnd = "://";

using Mask = std::function<std::string(std::string_view)>;

std::string as_stars(std::string_view /*secret*/) { return "***"; }
std::string as_digest(std::string_view secret) { return "<secret " + hash(secret).hex() + ">"; }

class SecretList {
 public:
  void add(const Strings& secrets, std::size_t shortest) {
    const std::scoped_lock lock(mutex_);
    for (const auto& secret : secrets) {
      if (secret.size() >= shortest) {
        add_once(secrets_, secret);
        if (const std::string as_path = path::tidy(secret); as_path.size() >= shortest) {
          add_once(secrets_, as_path);
        }
        add_once(secrets_, replace_all(secret, "'", "'\\''"));
      }
    }
    // The longest come first, since one secret may contain another.
    std::ranges::stable_sort(secrets_, std::greater(), &std::string::size);
  }

  std::string mask(std::string text, const Mask& as) {
    const std::scoped_lock lock(mutex_);
    for (const auto& secret : secrets_) {
      if (contains(text, secret)) {
        text = replace_all(text, secret, as(secret));
      }
    }
    return text;
  }

 private:
  std::mutex mutex_;
  Strings secrets_;
};

SecretList& ambient_secrets() {
  static SecretList list;
  return list;
}

SecretList& manifest_secrets() {
  static SecretList list;
  return list;
}

bool has_bad_port(std::string_view host) {
  const auto colon = host.find(':', host.starts_with('[') ? host.find(']') : 0);
  return colon != kNotFound && !parse_number(host.substr(colon + 1));
}

/// Like `end_of_login`, but it also takes "u:123/x@host" and "ab/cd@host" for logins, although they
/// look like a server and a path with an @ in it.
std::size_t end_of_possible_login(std::string_view rest) {
  const auto first = rest.substr(0, rest.find_first_of("/?#"));
  const auto name = first.substr(0, first.find(':'));
  const bool is_address = name == "localhost" || name.starts_with('[') ||
                          name.find_first_not_of("0123456789.") == kNotFound;
  const bool is_server = !contains(first, "@") && !has_bad_port(first) &&
                         (is_address || (contains(name, ".") && name == first));
  return is_server ? kNotFound : rest.rfind('@');
}

/// Splits what follows "://" into the login with its @, the part that may be shown, and the query
/// with its ? or #.
struct UrlParts {
  explicit UrlParts(std::string_view rest) {
    const auto at = end_of_possible_login(rest);
    const auto mark = std::min(rest.find_first_of("?#"), rest.size());
    const auto start = at == kNotFound ? 0 : at + 1;
    // An @ after a ? or # may belong to the query instead of ending a login.
    const bool is_unclear =
        start > mark && (contains(rest.substr(mark, at - mark), "=") || at != end_of_login(rest));
    const auto end = is_unclear ? start : std::min(rest.find_first_of("?#", start), rest.size());
    login = rest.substr(0, start);
    place = rest.substr(start, end - start);
    query = rest.substr(end);
  }
  std::string_view login;
  std::string_view place;
  std::string_view query;
};

/// Calls `visit` with what follows each "://", and puts in what it returns.
std::string map_urls(std::string_view text, const Mask& visit) {
  std::string result;
  for (auto mark = text.find(kSchemeEnd); mark != kNotFound; mark = text.find(kSchemeEnd)) {
    result += text.substr(0, mark + kSchemeEnd.size());
    text.remove_prefix(mark + kSchemeEnd.size());
    auto rest = text.substr(0, text.find_first_of(" \t\r\n\""));
    rest = rest.substr(0, rest.find_last_not_of("',;:.)\\") + 1);
    result += visit(rest);
    text.remove_prefix(rest.size());
  }
  return result.append(text);
}

std::string mask_urls(std::string_view text, const Mask& as) {
  return map_urls(text, [&](std::string_view rest) {
    const UrlParts url(rest);
    const bool is_harmless = url.query.empty() || url.query.starts_with('#');
    return (url.login.empty() ? "" : as(url.login) + "@") + std::string(url.place) +
           (is_harmless ? std::string(url.query) : "?" + as(url.query));
  });
}

bool is_named_as_secret(const std::string& name) {
  static const Strings endings{
      "token",      "secret",        "password",   "passwd",      "passphrase", "_pw",
      "_pwd",       "_auth",         "credential", "credentials", "apikey",     "api_key",
      "access_key", "access_key_id", "secret_key", "private_key", "license_key"};
  const std::string whole = "_" + lower(name);
  const auto is_suffix = [&](const std::string& ending) { return whole.ends_with(ending); };
  return name != "PWD" && std::ranges::any_of(endings, is_suffix);
}

Strings secrets_in(const std::string& name, const std::string& value) {
  // A number is a size, as in MAX_TOKEN, and a path only says where a secret is.
  if (is_named_as_secret(name) && !parse_number(value) &&
      !(value.starts_with('/') && access(value.c_str(), F_OK) == 0)) {
    return {std::string(trim(value))};
  }
  Strings secrets;
  map_urls(value, [&](std::string_view rest) {
    const UrlParts url(rest);
    if (!url.login.empty()) {
      secrets.emplace_back(url.login.substr(0, url.login.size() - 1));
    }
    if (!url.query.empty() && !url.query.starts_with('#')) {
      secrets.emplace_back(url.query.substr(1));
    }
    return std::string();
  });
  return secrets;
}

}  // namespace

std::size_t end_of_login(std::string_view rest) {
  const auto first = rest.substr(0, rest.find_first_of("/?#"));
  const auto at = first.rfind('@');
  return at == kNotFound && has_bad_port(first) ? rest.find('@') : at;
}

std::string public_url(std::string_view url) {
  const auto mark = url.find(kSchemeEnd);
  if (mark == kNotFound || url.find('/') < mark || lower(url.substr(0, mark)) == "file") {
    return std::string(url);
  }
  const auto rest = url.substr(mark + kSchemeEnd.size());
  const UrlParts parts(rest);
  const bool is_clear = parts.login.size() == end_of_login(rest) + 1;
  return std::string(url.substr(0, mark + kSchemeEnd.size()))
      .append(is_clear ? "" : as_stars("") + "@")
      .append(parts.place);
}

void note_secrets(const Variables& variables) {
  // A shorter secret would match parts of ordinary words.
  constexpr std::size_t kShortest = 8;
  for (const auto& [name, value] : variables) {
    ambient_secrets().add(secrets_in(name, value), kShortest);
  }
}

bool note_if_secret(const std::string& name, const std::string& value) {
  constexpr std::size_t kShortest = 6;
  const Strings secrets = secrets_in(name, value);
  if (!secrets.empty()) {
    manifest_secrets().add(secrets, kShortest);
  }
  return !secrets.empty();
}

std::string hide_secrets(std::string_view text) {
  return ambient_secrets().mask(hide_manifest_secrets(mask_urls(text, as_stars)), as_stars);
}

std::string hide_manifest_secrets(std::string_view text) {
  return manifest_secrets().mask(std::string(text), as_stars);
}

std::string digest_secrets(std::string text) {
  if (contains(text, kSchemeEnd)) {
    text = mask_urls(text, as_digest);
  }
  return manifest_secrets().mask(std::move(text), as_digest);
}

}  // namespace kjit::inline util
