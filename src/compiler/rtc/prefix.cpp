#include "compiler/rtc/prefix.hpp"

#include "compiler/deps/directives.hpp"

namespace kjit::compiler {
namespace {

/// The text with comments and the ends of continued lines blanked, so that offsets stay.
std::string without_comments(std::string_view text) {
  std::string code(text);
  const auto blank = [&](std::size_t from, std::size_t to) {
    code.replace(from, to - from, to - from, ' ');
    return to - 1;
  };
  for (const std::string_view splice : {"\\\n", "\\\r\n"}) {
    code = replace_all(code, splice, std::string(splice.size(), ' '));
  }
  for (std::size_t at = 0; (at = code.find_first_of("/\"", at)) != std::string::npos; ++at) {
    const auto rest = std::string_view(code).substr(at);
    if (rest.starts_with("//")) {
      at = blank(at, std::min(code.find('\n', at), code.size()));
    } else if (rest.starts_with("/*")) {
      at = blank(at, std::min(code.find("*/", at + 2), code.size() - 2) + 2);
    } else if (rest[0] == '"') {
      // To the line's last quote: taking a comment for code does no harm, and the reverse does.
      at += rest.substr(0, rest.find('\n')).rfind('"');
    }
  }
  return code;
}

bool redefines(std::string_view code, const std::string& name) {
  for (auto at = code.find(name); at != std::string::npos; at = code.find(name, at + 1)) {
    const auto end = at + name.size();
    if (at == 0 || is_word(code[at - 1]) || (end < code.size() && is_word(code[end]))) {
      continue;
    }
    const auto before = code.substr(0, code.find_last_not_of(" \t", at - 1) + 1);
    if (before.ends_with("define") || before.ends_with("undef")) {
      return true;
    }
  }
  return false;
}

}  // namespace

std::size_t prefix_length(std::string_view text,
                          const std::function<bool(const std::string&)>& varies) {
  const std::string code = without_comments(text);
  std::size_t length = 0;
  int depth = 0;
  bool has_include = false;
  for (std::size_t at = 0, end = 0; (end = code.find('\n', at)) != std::string::npos;
       at = end + 1) {
    const auto line = trim(std::string_view(code).substr(at, end - at));
    if (line.empty()) {
      continue;
    }
    const auto keyword = trim(line.substr(1));
    const auto header = line[0] == '#' ? included_by(line) : "";
    // A comment that opens behind a quote has not been blanked.
    if (line[0] != '#' || keyword.starts_with("line") || contains(line, "/*") ||
        (!header.empty() && varies(std::string(header.substr(1, header.size() - 2))))) {
      break;
    }
    depth += keyword.starts_with("if") ? 1 : keyword.starts_with("endif") ? -1 : 0;
    has_include = has_include || keyword.starts_with("include");
    if (depth == 0 && has_include) {
      has_include = false;
      length = end + 1;
    }
  }
  return length;
}

Strings names_redefined(std::string_view text, const Strings& names) {
  Strings found;
  std::string code;
  for (const auto& name : names) {
    if (code.empty() && contains(text, name)) {
      code = without_comments(text);
    }
    // The text too, since a raw string may hold what looks like the start of a comment.
    if (redefines(code, name) || redefines(text, name)) {
      found.push_back(name);
    }
  }
  return found;
}

}  // namespace kjit::compiler
