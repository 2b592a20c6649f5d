// Completion scripts, written from the table of commands.
#include <fmt/format.h>

#include "common.hpp"
#include "util/error.hpp"

namespace kjit {
namespace {

/// What a shell offers for an option's value.
enum class Value : std::uint8_t { none, text, file, directory, words };

/// An option or a positional argument, as a shell has to know it.
struct Completion {
  /// The option's spellings; none for a positional argument.
  Strings names;
  std::string help;
  Value value = Value::none;
  std::string words;
};

struct CommandCompletion {
  std::string name;
  std::string summary;
  std::vector<Completion> options;
  /// What its positional arguments are.
  Completion arguments;
};

std::string choices_for(const std::string& name) {
  const std::map<std::string, std::string> choices{
      {"--arch",
       "native sm_75 sm_80 sm_86 sm_89 sm_90 sm_90a sm_100a sm_100f sm_120a sm_120f gfx90a gfx942 "
       "gfx950 gfx1100 gfx1201"},
      {"--stage", "source preprocessed ttir ttgir llir ptx sass amdgcn"},
      {"--format", "tar.zst wheel"},
      {"--split", "arch spec name"},
      {"--data", "inline file"},
      {"PART", "cuda nvrtc hip hiprtc triton machine"},
      {"SHELL", "bash zsh fish"}};
  const auto found = choices.find(name);
  return found == choices.end() ? "" : found->second;
}

Completion completion_of(const Option& option) {
  Completion result{{}, option.help, Value::text, choices_for(option.names)};
  const bool is_positional = !option.names.starts_with('-');
  const auto names = split(is_positional ? "" : std::string_view(option.names), ",");
  result.names.assign(names.begin(), names.end());
  const std::string& kind = is_positional ? option.names : option.kind;
  if (std::holds_alternative<bool*>(option.value)) {
    result.value = Value::none;
  } else if (!result.words.empty()) {
    result.value = Value::words;
  } else if (kind == "DIR") {
    result.value = Value::directory;
  } else if (is_positional || is_one_of(kind, {"FILE", "PATH"})) {
    result.value = Value::file;
  }
  return result;
}

std::vector<CommandCompletion> command_completions() {
  std::vector<CommandCompletion> commands;
  CommonOptions common;
  bool help = false;
  for (auto& command : all_commands()) {
    if (command.summary.empty()) {
      continue;
    }
    append(command.options, common_options(common));
    command.options.push_back({"-h,--help", "", "Show the options and examples", &help});
    CommandCompletion& added =
        commands.emplace_back(CommandCompletion{command.name, command.summary});
    for (const auto& option : command.options) {
      (option.names.starts_with('-') ? added.options.emplace_back() : added.arguments) =
          completion_of(option);
    }
  }
  return commands;
}

std::string bash_reply(const Completion& one) {
  return one.value == Value::words       ? fmt::format("_kjit_reply -W '{}'", one.words)
         : one.value == Value::directory ? "_kjit_reply -d"
         : one.value == Value::file      ? "_kjit_reply -f"
                                         : ":";
}

std::string for_bash(const std::vector<CommandCompletion>& commands) {
  Strings names;
  std::string cases;
  for (const auto& command : commands) {
    names.push_back(command.name);
    Strings options;
    cases += fmt::format("    {})\n      case $previous in\n", command.name);
    for (const auto& option : command.options) {
      append(options, option.names);
      if (option.value != Value::none) {
        cases += fmt::format("        {}) {} ;;\n", join(option.names, " | "), bash_reply(option));
      }
    }
    cases += fmt::format(
        "        *) if [[ $current == -* ]]; then _kjit_reply -W '{}'; else {}; fi ;;\n"
        "      esac\n      ;;\n",
        join(options, " "), bash_reply(command.arguments));
  }
  return fmt::format(R"(# Completion of kjit for bash: source <(kjit completions bash)
_kjit_reply() {{
  [[ $1 == -W ]] || compopt -o filenames 2>/dev/null
  mapfile -t COMPREPLY < <(compgen "$@" -- "$current")
}}
_kjit() {{
  local current=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD - 1]}} word command=
  # bash splits --option=value at the sign.
  [[ $current == = ]] && current=
  [[ $previous == = ]] && previous=${{COMP_WORDS[COMP_CWORD - 2]}}
  for word in "${{COMP_WORDS[@]:1:COMP_CWORD-1}}"; do
    [[ -z $command && " {0} " == *" $word "* ]] && command=$word
  done
  COMPREPLY=()
  case $command in
{1}    *) _kjit_reply -W '{0} --help --version' ;;
  esac
}}
complete -F _kjit kjit
)",
                     join(names, " "), cases);
}

std::string zsh_action(const Completion& one) {
  return one.value == Value::words       ? "(" + one.words + ")"
         : one.value == Value::directory ? "_files -/"
         : one.value == Value::file      ? "_files"
                                         : " ";
}

std::string for_zsh(const std::vector<CommandCompletion>& commands) {
  std::string list;
  std::string cases;
  for (const auto& command : commands) {
    list += fmt::format("    {}\n", quote_words({command.name + ":" + command.summary}));
    Strings lines{"_arguments"};
    for (const auto& option : command.options) {
      const bool has_value = option.value != Value::none;
      const std::string help = replace_all(replace_all(option.help, "[", "\\["), "]", "\\]");
      for (const auto& name : option.names) {
        lines.push_back(quote_words(
            {has_value ? fmt::format("*{}{}[{}]:value:{}", name, name.starts_with("--") ? "=" : "+",
                                     help, zsh_action(option))
                       : fmt::format("{}[{}]", name, help)}));
      }
    }
    if (command.arguments.value != Value::none) {
      lines.push_back(quote_words({"*:argument:" + zsh_action(command.arguments)}));
    }
    cases +=
        fmt::format("    {})\n      {}\n      ;;\n", command.name, join(lines, " \\\n        "));
  }
  return fmt::format(R"(#compdef kjit
# Completion of kjit for zsh: source <(kjit completions zsh), or save it as _kjit in $fpath.
_kjit() {{
  local -a subcommands=(
{}  )
  if ((CURRENT == 2)); then
    _describe command subcommands
    return
  fi
  shift words
  ((CURRENT--))
  case $words[1] in
{}  esac
}}
if [[ $funcstack[1] == _kjit ]]; then _kjit "$@"; else compdef _kjit kjit; fi
)",
                     list, cases);
}

std::string fish_quoted(const std::string& text) {
  return "'" + replace_all(replace_all(text, "\\", "\\\\"), "'", "\\'") + "'";
}

std::string fish_action(const Completion& one) {
  return one.value == Value::words       ? " -f -a " + fish_quoted(one.words)
         : one.value == Value::directory ? " -f -a '(__fish_complete_directories)'"
         : one.value == Value::file      ? " -F"
                                         : " -f";
}

std::string for_fish(const std::vector<CommandCompletion>& commands) {
  std::string text =
      "# Completion of kjit for fish: kjit completions fish | source\ncomplete -c kjit -e\n";
  for (const auto& command : commands) {
    text += fmt::format("\ncomplete -c kjit -n __fish_use_subcommand -f -a {} -d {}\n",
                        command.name, fish_quoted(command.summary));
    const std::string start =
        fmt::format("complete -c kjit -n '__fish_seen_subcommand_from {}'", command.name);
    text += start + fish_action(command.arguments) + "\n";
    for (const auto& option : command.options) {
      text += start;
      for (const auto& name : option.names) {
        text += name.starts_with("--") ? " -l " + name.substr(2) : " -s " + name.substr(1);
      }
      text += option.value == Value::none ? "" : " -r" + fish_action(option);
      text += " -d " + fish_quoted(option.help) + "\n";
    }
  }
  return text;
}

Subcommand describe_completions() {
  const auto shell = std::make_shared<std::string>();
  return {"completions",
          "Print the completion script for bash, zsh or fish",
          {"source <(kjit completions bash)", "kjit completions zsh > ~/.zfunc/_kjit",
           "kjit completions fish > ~/.config/fish/completions/kjit.fish"},
          {{"SHELL", "", "bash, zsh or fish", shell.get(), true}},
          [shell](const CommonOptions& /*common*/, Environment& /*environment*/) {
            if (!is_one_of(*shell, {"bash", "zsh", "fish"})) {
              throw Error(Fault::usage, fmt::format("there are no completions for '{}'", *shell),
                          "choose from bash, zsh, fish");
            }
            const auto write = *shell == "bash" ? for_bash : *shell == "zsh" ? for_zsh : for_fish;
            print_result(write(command_completions()));
            return 0;
          }};
}

const Registration completions_registration(95, describe_completions);

}  // namespace
}  // namespace kjit
