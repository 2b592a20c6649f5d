#include "spec/schema.hpp"

#include <fmt/format.h>

#include <functional>
#include <map>

#include "base/text.hpp"
#include "spec/checks.hpp"
#include "spec/version.hpp"
#include "target/flags.hpp"

namespace kjit {
namespace {

using namespace schema;

void parameter(const Node& node) {
  if (!is_identifier(node.key)) {
    node.refuse("a parameter's name must be letters, digits and underscores");
  }
  if (is_one_of(node.key, {"name", "vendor", "arch", "toolkit_version"})) {
    node.refuse(fmt::format("kjit itself defines '{}'", node.key),
                "give the parameter another name");
  }
}

void axis(const Node& node) {
  parameter(node);
  expect(node, node.value.is_array(), "a list of values");
  if (node.children.empty()) {
    node.refuse("the list is empty, so there would be no variant");
  }
}

void version_range(const Node& node) {
  text(node);
  if (!is_version_range(node.text())) {
    node.refuse(fmt::format("'{}' is not a range of versions", node.text()),
                "write it like >=12.8 or >=12.4,<13");
  }
}

void flag(const Node& node) {
  text(node);
  if (sets_target(node.text())) {
    node.refuse(fmt::format("'{}' sets a target", node.text()), kTargetFlagRemedy);
  }
}

/// The fields that a `when` can add to.
Fields settings() {
  const Check texts = list_of(text);
  const Check source = record({{"path", text},
                               {"language", one_of({"cuda", "hip", "c++", "cpp", "c", "ptx"})},
                               {"matrix", object_of(axis)},
                               {"archs", texts},
                               {"defines", object_of(scalar)},
                               {"flags", list_of(flag)}},
                              {"path"});
  Fields fields{{"filename", text},
                {"sources", list_of(text_or(source))},
                {"generated", object_of(text)},
                {"generate", record({{"command", texts}, {"inputs", texts}})},
                {"params", object_of(parameter)},
                {"defines", object_of(scalar)},
                {"needs_device_linking", boolean},
                {"unity", [](const Node& node) {
                   if (!node.value.is_object()) {
                     return boolean(node);
                   }
                   record({{"groups", list_of(list_of(text))}, {"apart", list_of(text)}})(node);
                 }}};
  for (const char* key : {"kernels", "extra_cflags", "extra_cuda_cflags", "extra_hip_cflags",
                          "extra_ldflags", "extra_include_dirs", "extra_system_include_dirs"}) {
    // FlashInfer's specs hold None for a list that is not given.
    fields[key] = [check = contains(key, "flags") ? list_of(flag) : texts](const Node& node) {
      if (!node.value.is_null()) {
        check(node);
      }
    };
  }
  fields["allow_undefined"] = texts;
  fields["rtc"] = boolean;
  fields["triton"] = check_triton;
  fields["embed"] = object_of(text);
  fields["limits"] =
      record({{"registers", count}, {"spill_bytes", count}, {"shared_bytes", count}});
  fields["prebuilt"] = list_of(record({{"url", text}, {"sha256", text}}, {"url", "sha256"}));
  return fields;
}

Check spec_check() {
  const Check condition =
      record({{"arch", text_or(list_of(text))}, {"toolkit", version_range}, {"expr", text}});
  Fields fields = settings();
  fields.insert({{"name", text},
                 {"$schema", text},
                 {"output", one_of({"library", "device"})},
                 {"matrix", object_of(axis)},
                 {"exclude", list_of(text_or(object_of(anything)))},
                 {"variants", list_of(object_of(parameter))},
                 {"vendors", list_of(one_of({"cuda", "rocm"}))},
                 {"archs", list_of(text)},
                 {"when", list_of(record({{"if", condition}, {"then", record(settings())}},
                                         {"if", "then"}))}});
  return record(fields);
}

}  // namespace

void check_wrapper(const Node& root) {
  // First, since a newer format may well have keys that are unknown here.
  if (const Node* version = root.find("version")) {
    expect(*version, version->value.is_number_unsigned() && version->value != 0,
           "a version number");
    if (version->value > kManifestVersion) {
      version->refuse(fmt::format("version {} is newer than this kjit reads ({})",
                                  version->value.dump(), kManifestVersion),
                      "upgrade kjit");
    }
  }
  record({{"version", anything},
          {"$schema", text},
          {"defaults", check_spec},
          {"specs", list_of(anything)}},
         {"specs"})(root);
}

void check_spec(const Node& spec) {
  static const Check check = spec_check();
  check(spec);
}

}  // namespace kjit
