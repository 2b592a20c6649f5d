#include "compiler/wrapper.hpp"

#include "util/file.hpp"
#include "util/path.hpp"

namespace kjit::compiler {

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

Variables variables_named_in(const Strings& files, const Variables& environment) {
  constexpr std::size_t kLargestScript = std::size_t{1} << 20;
  Variables named;
  for (const auto& file : files) {
    std::string text =
        try_read_file(file, 2) == "#!" ? try_read_file(file, kLargestScript).value_or("") : "";
    std::ranges::replace_if(text, [](char c) { return !is_word(c); }, ' ');
    std::string_view before;
    for (const auto word : split(text, " ")) {
      // The variables listed here, and one that holds a command for `eval`, already count through
      // the files and programs that they lead to.
      if (const auto variable = environment.find(std::string(word));
          std::exchange(before, word) != "eval" && variable != environment.end() &&
          !is_one_of(word, {"PATH", "HOME", "PWD", "TMPDIR", "LD_LIBRARY_PATH"})) {
        named.insert(*variable);
      }
    }
  }
  return named;
}

bool has_wrapper(const Toolchain& toolchain) {
  return has(toolchain.features, kDriverIsWrapped) || has(toolchain.features, kHostIsWrapped);
}

}  // namespace kjit::compiler
