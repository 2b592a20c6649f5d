#include "plan/pinned.hpp"

namespace kjit::plan {

std::string pinned_path(const spec::PrebuiltPin& pin) { return "prebuilt/" + pin.sha256; }

const fetch::Download& PinnedDirectories::need(const spec::PrebuiltPin& pin) {
  auto& download = found_[pin.sha256];
  if (download) {
    return *download;
  }
  const std::string source = pin.sha256 + pin.url;
  if (const auto failure = failures_.find(source); failure != failures_.end()) {
    throw Error(failure->second);
  }
  try {
    return download.emplace(fetch::need_download(pin.url, pin.sha256, store_, environment_));
  } catch (const Error& error) {
    failures_.emplace(source, error);
    throw;
  }
}

Strings PinnedDirectories::include_directories(const Variant& variant) {
  Strings directories;
  for (const auto& pin : variant.prebuilt) {
    const auto [entry, is_new] = found_.try_emplace(pin.sha256);
    if (is_new) {
      entry->second = fetch::find_download(pin.sha256, store_.places());
    }
    const std::string directory =
        entry->second ? entry->second->directory : out_ + "/aot/" + pinned_path(pin);
    append(directories, {directory, directory + "/include"});
  }
  return directories;
}

}  // namespace kjit::plan
