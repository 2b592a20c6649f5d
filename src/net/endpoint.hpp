#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "util/environment.hpp"

namespace kjit::net {

/// What signs requests to S3. Without a key they go unsigned, as for a public bucket.
struct AwsAccess {
  std::string key;
  std::string secret;
  std::string session_token;
  std::string region;
  /// The endpoint URL of a store that is not Amazon's.
  std::string service;
};

/// Reads the AWS_* variables, and the profile in the shared credentials and config files.
AwsAccess find_aws_access(const Environment& environment);

/// A directory of files, here or on a server, and all that is needed to reach it.
struct Endpoint {
  enum class Kind : std::uint8_t { directory, http, s3 };
  Kind kind = Kind::directory;
  /// The URL for messages, without the password and query, which may be secrets.
  std::string shown;
  /// "https://host:port"; empty for a directory.
  std::string origin;
  /// The directory's path without a final slash. On a server, it is percent-encoded.
  std::string root;
  /// The query with its "?". It goes with every request.
  std::string query;
  /// "user:password", decoded.
  std::string login;
  std::string token;
  AwsAccess aws;

  /// The URL or the local path of a file below it.
  [[nodiscard]] std::string address(std::string_view path) const;
};

/// Who chose a URL. KJIT_TOKEN goes to a manifest's host only where KJIT_TOKEN_HOST names it.
enum class ChosenBy : std::uint8_t { user, manifest };

/// Parses a path, or a file, http, https or s3 URL. Throws Fault::usage.
Endpoint parse_endpoint(std::string_view url, const Environment& environment,
                        ChosenBy chooser = ChosenBy::user);
/// As `parse_endpoint`, but with KJIT_MIRROR in place of a server's host.
Endpoint parse_source(std::string_view url, const Environment& environment, ChosenBy chooser);

std::string percent_decode(std::string_view text);

/// How transfers behave.
struct Network {
  bool offline = false;
  std::uint64_t connections = 32;
  std::uint64_t retries = 5;
  /// In seconds: how long a transfer may go without progress.
  double timeout = 30;
  std::string ca_bundle;
  /// The proxy's URL. Without one, curl obeys http_proxy, https_proxy and no_proxy.
  std::string proxy;
};

/// Reads KJIT_OFFLINE, KJIT_RETRIES, KJIT_TIMEOUT and the variables that name a CA bundle.
Network network_from(const Environment& environment);
/// A duration above zero. Throws Fault::usage, naming the setting `what`.
double parse_timeout(std::string_view text, std::string_view what);

}  // namespace kjit::net
