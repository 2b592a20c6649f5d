#include "compiler/argument_paths.hpp"

#include <numeric>

#include "compiler/nvcc_arguments.hpp"

namespace kjit::compiler {
namespace {

class PathEditor {
 public:
  explicit PathEditor(const PathEdit& edit) : edit_(edit) {}

  std::vector<Strings> run(Dialect dialect, const Strings& words,
                           const std::vector<std::size_t>& origins, int depth) const {
    const Arguments arguments = parse_arguments(dialect, words);
    std::vector<Strings> edited;
    std::map<Role, Forwarded> forwarded;
    for (const auto& argument : arguments) {
      const std::size_t origin = origins[edited.size()];
      if (edit_.see) {
        edit_.see(dialect, argument, origin);
      }
      if (is_forwarding(argument.role)) {
        Forwarded& all = forwarded[argument.role];
        const Strings own = forwarded_words(dialect, argument);
        all.parts.push_back({&argument, edited.size(), own});
        append(all.words, own);
        all.origins.resize(all.words.size(), origin);
      }
      const std::size_t end = edited.size() + argument.words.size();
      edited.push_back(argument.role == Role::option_file && edit_.read_options
                           ? expanded(dialect, argument, origin, depth)
                           : with_paths(dialect, argument));
      edited.resize(end);
    }
    // Forwarded words are parsed together, since an option and its value may be in two arguments.
    for (const auto& [role, all] : forwarded) {
      const auto theirs = run(role == Role::to_assembler ? Dialect::assembler
                              : role == Role::to_linker  ? Dialect::linker
                                                         : Dialect::gnu,
                              all.words, all.origins, depth);
      auto next = theirs.begin();
      for (const auto& part : all.parts) {
        Strings own;
        for (std::size_t i = 0; i < part.words.size(); ++i) {
          append(own, *next++);
        }
        if (own != part.words) {
          edited[part.at] = forwarding(*part.argument, own);
        }
      }
    }
    return edited;
  }

 private:
  /// The arguments that a command line forwards to one other program, as through -Wl.
  struct Forwarded {
    struct Part {
      const Argument* argument;
      std::size_t at;
      Strings words;
    };
    std::vector<Part> parts;
    Strings words;
    std::vector<std::size_t> origins;
  };

  static bool is_forwarding(Role role) {
    return role == Role::to_host_compiler || role == Role::to_front_end ||
           role == Role::to_assembler || role == Role::to_linker;
  }

  static Strings members_of(Dialect dialect, const Argument& argument) {
    if (!argument.is_list) {
      return {argument.value};
    }
    const auto members = split(argument.value, ",");
    return dialect == Dialect::nvcc ? nvcc_list(argument.value)
                                    : Strings(members.begin(), members.end());
  }

  static Strings forwarded_words(Dialect dialect, const Argument& argument) {
    return argument.role == Role::to_host_compiler ? nvcc_host_words(argument.value)
                                                   : members_of(dialect, argument);
  }

  static Strings forwarding(const Argument& argument, const Strings& words) {
    if (argument.is_list && argument.role != Role::to_host_compiler && !words.empty() &&
        !contains(join(words, ""), ",")) {
      return argument.with_value(join(words, ","));
    }
    const std::string_view option = !argument.is_list                     ? argument.name
                                    : argument.role == Role::to_assembler ? "-Xassembler"
                                    : argument.role == Role::to_linker    ? "-Xlinker"
                                                                          : "-Xpreprocessor";
    Strings result;
    for (const auto& word : words) {
      append(result, argument.role == Role::to_host_compiler ? Strings{as_nvcc_host_word(word)}
                                                             : Strings{std::string(option), word});
    }
    return result;
  }

  [[nodiscard]] Strings expanded(Dialect dialect, const Argument& argument, std::size_t origin,
                                 int depth) const {
    Strings words;
    for (const auto& file : members_of(dialect, argument)) {
      append(words, edit_.read_options(file, depth));
    }
    Strings result;
    for (const auto& own : run(dialect, words, std::vector(words.size(), origin), depth + 1)) {
      append(result, own);
    }
    return result;
  }

  /// Any piece of an unknown option's value may be a path.
  [[nodiscard]] std::string with_pieces(const Argument& argument, const std::string& word) const {
    std::string result;
    for (std::size_t start = 0; start < word.size();) {
      const auto end = std::min(word.find_first_of(",=@", start), word.size());
      const std::string piece = word.substr(start, end - start);
      result += (piece.empty() || piece.starts_with('-') ? piece : edit_.path(argument, piece)) +
                word.substr(end, 1);
      start = end + 1;
    }
    return result;
  }

  [[nodiscard]] Strings with_paths(Dialect dialect, const Argument& argument) const {
    Strings words = argument.words;
    if (argument.role == Role::operand) {
      words[0] = edit_.path(argument, words[0]);
    } else if (argument.role == Role::other) {
      words.back() = with_pieces(argument, words.back());
    } else if (argument.names_path()) {
      Strings members = members_of(dialect, argument);
      for (auto& member : members) {
        member = edit_.path(argument, member);
      }
      words.back().replace(words.back().size() - argument.value.size(), std::string::npos,
                           join(members, ","));
    }
    return words;
  }

  const PathEdit& edit_;
};

}  // namespace

std::vector<Strings> edit_paths(Dialect dialect, const Strings& words, const PathEdit& edit) {
  std::vector<std::size_t> origins(words.size());
  std::iota(origins.begin(), origins.end(), 0);
  return PathEditor(edit).run(dialect, words, origins, 0);
}

Strings with_real_paths(Dialect dialect, const Strings& words, const PathMap& paths,
                        bool (*is_usable)(std::string_view)) {
  const auto real = [&](const Argument& argument, const std::string& logical) {
    const bool is_path =
        argument.names_path() || contains(logical, "/") || logical.starts_with("file");
    const std::string path = is_path ? paths.resolve(logical) : "";
    return path.empty() || (is_usable != nullptr && !is_usable(path)) ? logical : path;
  };
  Strings result;
  for (const auto& own : edit_paths(dialect, words, {real})) {
    append(result, own);
  }
  return result;
}

}  // namespace kjit::compiler
