#include "toolchain/flags.hpp"

#include <fmt/format.h>

#include "base/glob.hpp"
#include "base/machine.hpp"
#include "base/path.hpp"
#include "target/flags.hpp"
#include "toolchain/libraries.hpp"

namespace kjit {
namespace {

[[noreturn]] void refuse(const Place* place, const std::string& what,
                         const std::string& remedy = {}) {
  throw place != nullptr ? place->error(what, remedy)
                         : Error(Fault::usage, "a flag from the environment: " + what, remedy);
}

std::string_view option_of(std::string_view text) { return text.substr(0, text.find('=')); }

void check_is_users_to_set(const std::string& text, const Place* place) {
  const auto option = option_of(text);
  if (sets_target(text)) {
    refuse(place, fmt::format("'{}' sets a target", text), kTargetFlagRemedy);
  }
  if (is_one_of(option, {"-ccbin", "--compiler-bindir"})) {
    refuse(place, fmt::format("'{}' picks the host compiler", text), "set CXX instead");
  }
  if (is_one_of(option, {"-o",
                         "--output-file",
                         "-c",
                         "--compile",
                         "-E",
                         "-S",
                         "-M",
                         "-MM",
                         "-MD",
                         "-MMD",
                         "-MF",
                         "-MT",
                         "-ptx",
                         "--ptx",
                         "-cubin",
                         "--cubin",
                         "-fatbin",
                         "--fatbin",
                         "-x",
                         "--dryrun",
                         "-dryrun",
                         "-dlink",
                         "--genco",
                         "--generate-dependencies-with-compile",
                         "--dependency-output"})) {
    refuse(place, fmt::format("'{}' is for kjit to set", text),
           "remove it; 'output' and 'language' say what to make from what");
  }
}

/// Options whose next word belongs to another program.
bool passes_next_word(std::string_view text) {
  return (text.starts_with("-X") && !contains(text, "=")) ||
         (text.starts_with("--") && text.ends_with("-options")) || text == "-mllvm";
}

/// Of an option that nvcc warns about when it is given twice.
std::string_view family_of(std::string_view arg) {
  if (arg.starts_with("-std=")) {
    return "std";
  }
  return arg.size() == 3 && arg.starts_with("-O") ? "O" : "";
}

}  // namespace

FlagReader::FlagReader(Dialect dialect, std::string directory, const Toolchain& toolchain,
                       const Environment& environment, Roots& roots, Disk& disk)
    : dialect_(dialect),
      directory_(std::move(directory)),
      toolchain_(toolchain),
      environment_(environment),
      roots_(roots),
      disk_(disk) {}

void FlagReader::add(const Texts& flags) {
  for (const auto& flag : flags) {
    pending_.push_back({flag.value, flag.place});
  }
  read_all();
}

void FlagReader::add(const Strings& flags) {
  for (const auto& flag : flags) {
    pending_.push_back({flag});
  }
  read_all();
}

void FlagReader::add_generated(const std::string& directory) {
  roots_.items.push_back({std::string(kGeneratedRoot), directory});
  emit({}, "-I" + roots_.items.back().name);
}

void FlagReader::add_variable(const char* name) {
  Strings words = split_words(environment_.get(name));
  // The host compiler was already chosen by it.
  for (auto word = words.begin(); word != words.end();) {
    const bool picks_host = is_one_of(option_of(*word), {"-ccbin", "--compiler-bindir"});
    word = picks_host
               ? words.erase(word, word + (contains(*word, "=") || word + 1 == words.end() ? 1 : 2))
               : word + 1;
  }
  add(words);
}

void FlagReader::add_leading_environment() {
  if (dialect_ == Dialect::nvcc) {
    add_variable("NVCC_PREPEND_FLAGS");
  }
}

void FlagReader::add_trailing_environment(Language language) {
  const auto add_paths = [&](const char* variable, const char* flag) {
    for (const auto& entry : environment_.paths(variable)) {
      add(Strings{flag, entry});
    }
  };
  if (dialect_ == Dialect::linker) {
    if (toolchain_.vendor == Vendor::rocm) {
      add_variable("HIPCC_LINK_FLAGS_APPEND");
    }
    add_paths("LIBRARY_PATH", "-L");
    return;
  }
  if (language == Language::gpu) {
    add_variable(dialect_ == Dialect::nvcc ? "NVCC_APPEND_FLAGS" : "HIPCC_COMPILE_FLAGS_APPEND");
  }
  // nvcc names its own headers with -I, which comes before CPATH.
  if (dialect_ == Dialect::nvcc && !environment_.paths("CPATH").empty() &&
      !toolchain_.include_dirs.empty()) {
    emit({}, "-I" + toolchain_.include_dirs[0]);
  }
  add_paths("CPATH", "-I");
  add_paths(language == Language::c ? "C_INCLUDE_PATH" : "CPLUS_INCLUDE_PATH", "-isystem");
}

void FlagReader::read_all() {
  while (!pending_.empty()) {
    const Word word = std::move(pending_.front());
    pending_.pop_front();
    if (!read_macro(word) && !read_indirection(word) && !read_directory(word)) {
      read_other(word);
    }
  }
}

std::optional<std::string> FlagReader::value_of(const Word& word,
                                                std::initializer_list<std::string_view> options) {
  for (const auto option : options) {
    if (!word.text.starts_with(option)) {
      continue;
    }
    std::string rest = word.text.substr(option.size());
    if (rest.starts_with('=')) {
      return rest.substr(1);
    }
    if (!rest.empty() && (option.size() == 2 || option.starts_with("-i")) &&
        !rest.starts_with('-')) {
      return rest;
    }
    if (!rest.empty()) {
      continue;
    }
    if (!pending_.empty() && word.for_host) {
      const Word next = std::move(pending_.front());
      pending_.pop_front();
      if (!read_indirection(next)) {
        pending_.push_front(next);
      }
    }
    if (pending_.empty()) {
      refuse(word.place, fmt::format("'{}' needs a value", word.text));
    }
    std::string value = std::move(pending_.front().text);
    pending_.pop_front();
    return value;
  }
  return std::nullopt;
}

bool FlagReader::read_indirection(const Word& word) {
  constexpr int kDeepest = 16;
  Strings words;
  bool for_host = word.for_host;
  const bool is_nvcc = dialect_ == Dialect::nvcc && !word.for_host;
  if (const auto list =
          is_nvcc ? value_of(word, {"-Xcompiler", "--compiler-options"}) : std::nullopt) {
    for (const auto& part : split_words(replace_all(replace_all(*list, "\\,", "\x01"), ",", " "))) {
      words.push_back(replace_all(part, "\x01", ","));
    }
    for_host = true;
  } else if (const auto name = word.text.starts_with('@')
                                   ? word.text.substr(1)
                                   : value_of(word, {"--options-file", "-optf"})) {
    const std::string file = path::join(directory_, *name);
    if (!disk_.is_file(file)) {
      refuse(word.place, fmt::format("the option file '{}' does not exist", *name));
    }
    if (word.depth > kDeepest) {
      refuse(word.place, fmt::format("the option file '{}' includes itself", *name));
    }
    words = split_words(disk_.read(file));
  } else {
    return false;
  }
  for (auto text = words.rbegin(); text != words.rend(); ++text) {
    pending_.push_front({*text, word.place, for_host, word.depth + 1});
  }
  return true;
}

bool FlagReader::read_macro(const Word& word) {
  if (dialect_ == Dialect::linker) {
    return false;
  }
  auto macro = value_of(word, {"-D", "--define-macro"});
  const bool defines = macro.has_value();
  if (!defines) {
    macro = value_of(word, {"-U", "--undefine-macro"});
  }
  if (!macro) {
    return false;
  }
  if (macro->find_first_of("\r\n") != std::string::npos) {
    refuse(word.place, "a macro must be on one line");
  }
  flags_.macros[macro->substr(0, macro->find_first_of("=("))] = (defines ? "-D" : "-U") + *macro;
  return true;
}

std::string FlagReader::directory(const std::string& written, std::string_view stem) {
  const std::string& real = disk_.real(path::tidy(path::join(directory_, written)));
  for (const auto& own :
       dialect_ == Dialect::linker ? toolchain_.library_dirs : toolchain_.include_dirs) {
    if (disk_.real(toolchain_.roots.resolve(own)) == real) {
      return own;
    }
  }
  return roots_.add(stem, real);
}

std::string FlagReader::file(const std::string& written) {
  const std::string full = path::tidy(path::join(directory_, written));
  const std::string name = path::name(full);
  return path::is_plain(name) ? directory(path::parent(full), "dir") + "/" + name
                              : roots_.add("file", full);
}

bool FlagReader::read_directory(const Word& word) {
  const Word direct{word.text, word.place};
  const bool links = dialect_ == Dialect::linker;
  const Word wrapped{word.text, word.place, dialect_ == Dialect::nvcc};
  if (const auto value = links ? value_of(word, {"-L"})
                               : value_of(word, {"-I", "--include-path", "--include-directory"})) {
    const bool is_list =
        dialect_ == Dialect::nvcc && !disk_.is_directory(path::join(directory_, *value));
    for (const auto part : split(*value, is_list ? "," : "")) {
      emit(direct, (links ? "-L" : "-I") + directory(std::string(part), links ? "lib" : "inc"));
    }
    return true;
  }
  if (const auto value = value_of(word, {"-isystem", "--system-include"})) {
    emit(direct, "-isystem");
    emit(direct, directory(*value, "inc"));
    return true;
  }
  for (const std::string option :
       {"-iquote", "-idirafter", "-isysroot", "--sysroot", "--gcc-toolchain", "--gcc-install-dir",
        "-B", "--hip-device-lib-path", "--libdevice-directory", "-ldir"}) {
    const auto value = value_of(word, {option});
    if (!value) {
      continue;
    }
    const std::string logical = directory(*value, "inc");
    const bool is_nvccs = option == "-ldir" || option == "--libdevice-directory";
    emit(is_nvccs ? direct : wrapped,
         option + (option.starts_with("--") || is_nvccs ? "=" : "") + logical);
    // No compiler reports the programs and bitcode that it takes from these.
    if (option == "-B" || contains(option, "lib") || is_nvccs) {
      for (const auto& found : glob(roots_.resolve(logical), "*", disk_)) {
        flags_.files.push_back({Fact::Is::content, logical + "/" + path::name(found),
                                disk_.digest(found).value_or(Digest{})});
      }
    }
    return true;
  }
  for (const auto* option : {"-include", "--pre-include", "-imacros"}) {
    if (const auto value = value_of(word, {option})) {
      const bool only_macros = std::string_view(option) == "-imacros";
      emit(only_macros ? wrapped : direct, only_macros ? option : "-include");
      emit(only_macros ? wrapped : direct,
           disk_.is_file(path::join(directory_, *value)) ? file(*value) : *value);
      return true;
    }
  }
  return false;
}

std::string FlagReader::with_logical_files(const std::string& argument) {
  std::string result;
  const bool is_one_path =
      !argument.starts_with('-') && disk_.is_file(path::join(directory_, argument));
  for (std::size_t start = 0; start <= argument.size();) {
    const auto end = std::min(is_one_path ? argument.size() : argument.find_first_of(",=@", start),
                              argument.size());
    std::string part = argument.substr(start, end - start);
    if (part.starts_with("-T") && part.size() > 2 && dialect_ == Dialect::linker) {
      result += "-T";
      part.erase(0, 2);
    }
    const bool is_no_input =
        is_one_of(previous_part_, {"-soname", "--soname", "-h", "-Map", "--exclude-libs", "-z"}) ||
        previous_part_.ends_with("-prefix-map");
    if (part != "-Xlinker" && part != "-Wl") {
      previous_part_ = part;
    }
    const std::string full = path::join(directory_, part);
    if (!is_no_input && !part.starts_with('-') && (is_one_path || start > 0) && !part.empty() &&
        !parse_number(part) && disk_.is_file(full)) {
      part = file(part);
      flags_.files.push_back({Fact::Is::content, part, disk_.digest(full).value_or(Digest{})});
    }
    result += part + argument.substr(end, 1);
    start = end + 1;
  }
  return result;
}

void FlagReader::read_other(const Word& word) {
  const std::string& text = word.text;
  check_is_users_to_set(text, word.place);
  if (const auto value = dialect_ == Dialect::nvcc
                             ? value_of(word, {"-rdc", "--relocatable-device-code"})
                             : std::nullopt) {
    flags_.relocatable = *value == "true";
  } else if (is_one_of(text, {"-dc", "--device-c", "-fgpu-rdc"})) {
    flags_.relocatable = true;
  } else if (const auto standard = value_of(word, {"-std", "--std"})) {
    emit(word, "-std=" + *standard);
  } else if (const auto library =
                 dialect_ == Dialect::linker ? value_of(word, {"-l"}) : std::nullopt) {
    emit(word, "-l" + *library);
  } else if (dialect_ == Dialect::linker && !text.starts_with('-') &&
             contains(path::name(text), ".so") && disk_.is_file(path::join(directory_, text))) {
    // Linked by its path, a library without a soname would be looked for by that path.
    emit(word, "-L" + directory(path::parent(text), "lib"));
    emit(word, "-l:" + path::name(text));
  } else {
    flags_.line_info =
        flags_.line_info ||
        is_one_of(text, {"-G", "--device-debug", "-lineinfo", "--generate-line-info", "--debug"}) ||
        (text.starts_with("-g") && text != "-g0");
    if (text.ends_with("=native")) {
      add_once(flags_.meanings, "cpu " + cpu_model().hex());
    }
    if (text.starts_with("-fuse-ld=")) {
      const std::string linker = find_program("ld." + text.substr(9), environment_, disk_);
      flags_.meanings.push_back("linker " + disk_.digest(linker).value_or(Digest{}).hex());
    }
    emit(word, with_logical_files(text));
    if (passes_next_word(text) && !pending_.empty()) {
      const Word next = std::move(pending_.front());
      pending_.pop_front();
      emit(next, with_logical_files(next.text));
    }
  }
}

void FlagReader::emit(const Word& word, const std::string& text) {
  if (dialect_ == Dialect::nvcc && text.find_first_of("`$;&|<>()'\"\\\n") != std::string::npos) {
    refuse(word.place, fmt::format("nvcc would hand '{}' to a shell", text),
           "write it without quotes and shell characters");
  }
  std::string arg = word.for_host ? "-Xcompiler=" + replace_all(text, ",", "\\,") : text;
  const auto is_free = [&](std::size_t index) {
    return index == 0 || !passes_next_word(flags_.args[index - 1]);
  };
  if (const auto family = family_of(arg); !family.empty() && is_free(flags_.args.size())) {
    for (std::size_t i = 0; i < flags_.args.size(); ++i) {
      if (family_of(flags_.args[i]) == family && is_free(i)) {
        flags_.args[i] = arg;
        flags_.places[i] = word.place;
        return;
      }
    }
  }
  flags_.args.push_back(std::move(arg));
  flags_.places.push_back(word.place);
}

Flags FlagReader::finish() {
  if (dialect_ == Dialect::linker) {
    for (const auto& directory : resolve_libraries(flags_, toolchain_, roots_, disk_)) {
      for (const auto& arg : Strings{"-Xlinker", "-rpath", "-Xlinker", directory}) {
        emit({}, arg);
      }
    }
  }
  return std::move(flags_);
}

}  // namespace kjit
