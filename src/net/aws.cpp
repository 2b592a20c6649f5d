// Where the AWS command line keeps its keys. No metadata service is ever asked.
#include <fmt/format.h>

#include "net/endpoint.hpp"
#include "util/error.hpp"
#include "util/file.hpp"

namespace kjit::net {
namespace {

/// Adds the settings of one section of an INI file, where they have no value yet.
void read_section(const std::string& path, const std::string& section, Variables& settings) {
  const std::string text = try_read_file(path).value_or("");
  bool inside = false;
  for (const auto raw : lines(text)) {
    const auto line = trim(raw);
    const auto equals = line.find('=');
    if (line.starts_with('[')) {
      inside = trim(line.substr(1, line.find(']') - 1)) == section;
    } else if (inside && equals != line.npos) {
      settings.emplace(lower(trim(line.substr(0, equals))), trim(line.substr(equals + 1)));
    }
  }
}

std::string first_of(std::initializer_list<std::string> values) {
  const auto* found = std::ranges::find_if(values, [](const auto& text) { return !text.empty(); });
  return found == values.end() ? "" : *found;
}

}  // namespace

AwsAccess find_aws_access(const Environment& environment) {
  const auto get = [&](const char* name) { return environment.get(name); };
  const std::string profile = first_of({get("AWS_PROFILE"), get("AWS_DEFAULT_PROFILE"), "default"});
  Variables file;
  read_section(first_of({get("AWS_SHARED_CREDENTIALS_FILE"), get("HOME") + "/.aws/credentials"}),
               profile, file);
  read_section(first_of({get("AWS_CONFIG_FILE"), get("HOME") + "/.aws/config"}),
               profile == "default" ? profile : "profile " + profile, file);
  AwsAccess access{get("AWS_ACCESS_KEY_ID"), get("AWS_SECRET_ACCESS_KEY"),
                   get("AWS_SESSION_TOKEN")};
  if (access.key.empty() && access.secret.empty()) {
    access = {file["aws_access_key_id"], file["aws_secret_access_key"], file["aws_session_token"]};
  }
  if (access.key.empty() != access.secret.empty()) {
    throw Error(Fault::usage, "there is only half of an AWS key",
                "set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
  }
  if (access.key.empty() && profile != "default") {
    throw Error(
        Fault::usage, fmt::format("the AWS profile '{}' holds no key", profile),
        "for SSO or a role, run: eval \"$(aws configure export-credentials --format env)\"");
  }
  access.region =
      first_of({get("AWS_REGION"), get("AWS_DEFAULT_REGION"), file["region"], "us-east-1"});
  access.service =
      first_of({get("AWS_ENDPOINT_URL_S3"), get("AWS_ENDPOINT_URL"), file["endpoint_url"]});
  return access;
}

}  // namespace kjit::net
