#include "toolchain/wrapper.hpp"

#include "base/path.hpp"

namespace kjit {

Digest digest_of_plan(std::string_view plan, const Workspace& workspace) {
  const std::string scratch = path::name(path::tidy(workspace.path("")));
  Strings words;
  for (const auto line : lines(plan)) {
    const auto text = line.substr(line.starts_with("#$ ") ? 3 : 0);
    const bool is_command =
        line.starts_with(' ') ||
        (line.starts_with("#$ ") && !is_identifier(text.substr(0, text.find('='))));
    for (auto& word : is_command ? split_words(text) : Strings{}) {
      if (!contains(word, scratch) && !contains(word, "tmpxft_")) {
        words.push_back(std::move(word));
      }
    }
  }
  return hash_value(words);
}

bool has_wrapper(const Toolchain& toolchain) {
  return has(toolchain.features, kDriverIsWrapped) || has(toolchain.features, kHostIsWrapped);
}

}  // namespace kjit
