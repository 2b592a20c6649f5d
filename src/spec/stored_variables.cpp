#include "spec/stored_variables.hpp"

#include "util/secrets.hpp"

namespace kjit::spec {

void StoredVariables::add(const Variables& used, const Node& fields, const Variant& variant) {
  for (const auto& [name, value] : used) {
    if (seen_.insert(name).second && !note_if_secret(name, value)) {
      values_[name] = value;
    }
  }
  // Only a download needs the secrets of its URL, so a stand-in does for them.
  auto pin = variant.prebuilt.begin();
  for (const auto& directory : fields.children_of("prebuilt")) {
    const std::string written = directory.find("url")->to_value().dump();
    const std::string& url = (pin++)->url;
    const std::string shown = hide_secrets(public_url(url));
    for (const auto& [name, value] : used) {
      const bool is_part =
          contains(url, value) && (contains(written, "${" + name + "}") || contains(written, "{{"));
      if (is_part && !contains(shown, value)) {
        const std::string stand_in = hide_secrets(public_url(value));
        values_[name] = contains(shown, stand_in) ? stand_in : "***";
      }
    }
  }
}

}  // namespace kjit::spec
