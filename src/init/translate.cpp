#include "init/translate.hpp"

#include <fmt/format.h>

#include <deque>

#include "compiler/nvcc_arguments.hpp"
#include "target/flags.hpp"
#include "util/error.hpp"
#include "util/file.hpp"
#include "util/path.hpp"

namespace kjit::init {
namespace {

class CommandReader {
 public:
  CommandReader(std::string directory, const std::string& file, const Strings& words,
                NewManifest& manifest, Disk& disk)
      : directory_(std::move(directory)),
        words_(words.begin(), words.end()),
        manifest_(manifest),
        disk_(disk) {
    result_.source.path = real_path_of(file);
  }

  Translated read() {
    while (!words_.empty() && is_one_of(path::name(words_[0]), {"ccache", "sccache", "distcc"})) {
      words_.pop_front();
    }
    const std::string compiler = words_.empty() ? "" : path::name(next());
    is_nvcc_ = compiler == "nvcc";
    simplify();
    while (!words_.empty()) {
      word_ = next();
      if (!read_paths() && !read_macro() && !read_kind() && !is_dropped()) {
        keep();
      }
    }
    NewSource& source = result_.source;
    const std::string extension = path::extension(source.path);
    const bool is_hip =
        language_ == "hip" ||
        (language_.empty() && (extension == ".hip" || (compiler == "hipcc" && extension != ".c")));
    source.is_gpu =
        is_hip || is_one_of(language_, {"cu", "cuda"}) || (language_.empty() && extension == ".cu");
    result_.vendor = is_hip ? Vendor::rocm : Vendor::cuda;
    if (source.is_gpu && !is_gpu_source(source.path)) {
      source.language = is_hip ? "hip" : "cuda";
    }
    // kjit compiles CUDA sources with nvcc and host sources with the host compiler, whichever
    // compiler the old build used.
    if (is_nvcc_ != (source.is_gpu && !is_hip)) {
      keep_portable_flags();
    }
    if (forwards_ && std::ranges::any_of(source.flags, is_host_flag)) {
      source.flags.insert(source.flags.begin(), {"-forward-unknown-to-host-compiler"});
    }
    // kjit defines NDEBUG by default, so it is undefined where the old build had asserts on.
    if (source.defines.erase("NDEBUG") == 0) {
      source.flags.insert(source.flags.begin(), {"-UNDEBUG"});
    }
    return std::move(result_);
  }

 private:
  static bool is_host_flag(const FlagGroup& flag) {
    return flag[0].starts_with("-f") || flag[0].starts_with("-W") || flag[0].starts_with("-m") ||
           flag[0] == "-pthread";
  }

  /// Leaves one macro or directory to an argument, only the last -O and -std, and no side files.
  void simplify() {
    using Role = compiler::Argument::Role;
    const compiler::Dialect dialect = is_nvcc_ ? compiler::Dialect::nvcc : compiler::Dialect::gnu;
    const compiler::Arguments arguments =
        compiler::parse_arguments(dialect, {words_.begin(), words_.end()});
    Strings words;
    for (auto argument = arguments.begin(); argument != arguments.end(); ++argument) {
      const bool is_replaced =
          (argument->role == Role::optimisation || argument->role == Role::standard) &&
          std::ranges::count(argument + 1, arguments.end(), argument->role,
                             &compiler::Argument::role) > 0;
      if (argument->role == Role::side_file) {
        manifest_.note(
            fmt::format("left out {}, which writes a side file", quote_words(argument->words)));
      } else if (argument->is_list && (argument->is_macro() || argument->names_path())) {
        for (const auto& value : argument->is_macro() ? compiler::nvcc_macros(argument->value)
                                                      : compiler::nvcc_list(argument->value)) {
          append(words, argument->with_value(value));
        }
      } else if (!is_replaced) {
        append(words, argument->words);
      }
    }
    words_.assign(words.begin(), words.end());
  }

  std::string next() {
    std::string word = std::move(words_.front());
    words_.pop_front();
    return word;
  }

  std::string real_path_of(const std::string& written) {
    return disk_.real(path::tidy(path::join(directory_, written)));
  }

  /// The option's value, if the current word is one of `options`. It may consume the next word.
  std::optional<std::string> value(std::initializer_list<std::string_view> options) {
    for (const auto option : options) {
      if (word_ == option && !words_.empty()) {
        return next();
      }
      if (word_.starts_with(option) && word_.size() > option.size()) {
        const bool has_equals = word_[option.size()] == '=';
        if (has_equals || is_one_of(option, {"-I", "-D", "-U", "-isystem", "-iquote"})) {
          return word_.substr(option.size() + (has_equals ? 1 : 0));
        }
      }
    }
    return std::nullopt;
  }

  bool is_toolkit_dir(const std::string& directory) {
    return disk_.is_file(directory + "/cuda_runtime.h") ||
           disk_.is_file(directory + "/hip/hip_runtime.h") ||
           (path::name(directory) == "cccl" && disk_.is_file(directory + "/../cuda_runtime.h"));
  }

  bool read_paths() {
    constexpr int kMostOptionFiles = 64;
    NewSource& source = result_.source;
    if (const auto name =
            word_.starts_with('@') ? word_.substr(1) : value({"--options-file", "-optf"})) {
      const auto text =
          ++option_files_ > kMostOptionFiles ? std::nullopt : try_read_file(real_path_of(*name));
      if (!text) {
        throw Error(Fault::usage,
                    fmt::format("cannot read the option file {}", real_path_of(*name)),
                    "configure the old build again");
      }
      const Strings more = split_words(*text);
      std::deque<std::string> rest = std::exchange(words_, {more.begin(), more.end()});
      simplify();
      words_.insert(words_.end(), rest.begin(), rest.end());
      return true;
    }
    Strings* list = &source.include_dirs;
    auto directory = value({"-I", "--include-path", "-iquote"});
    if (!directory) {
      list = &source.system_include_dirs;
      directory = value({"-isystem", "--system-include"});
    }
    if (directory) {
      if (!is_toolkit_dir(real_path_of(*directory))) {
        add_once(*list, real_path_of(*directory));
      }
      return true;
    }
    if (const auto header = value({"-include", "--pre-include"})) {
      source.flags.push_back(
          {"-include", disk_.is_file(real_path_of(*header)) ? real_path_of(*header) : *header});
      return true;
    }
    if (const auto output = value({"-o", "--output-file"})) {
      const auto start = output->rfind("CMakeFiles/");
      const auto end = output->find(".dir/", start);
      if (end != std::string::npos) {
        result_.target = line_after(output->substr(start, end - start), "/");
      }
      return true;
    }
    return !word_.starts_with('-') && real_path_of(word_) == source.path;
  }

  bool read_macro() {
    auto& defines = result_.source.defines;
    if (const auto name = value({"-U", "--undefine-macro"})) {
      defines.erase(*name);
      result_.source.flags.push_back({"-U" + *name});
      return true;
    }
    const auto macro = value({"-D", "--define-macro"});
    if (!macro) {
      return false;
    }
    const auto equals = macro->find('=');
    const std::string name = macro->substr(0, equals);
    if (!is_identifier(name)) {
      result_.source.flags.push_back(
          {"-D" + (is_nvcc_ ? compiler::as_nvcc_macro(*macro) : *macro)});
      return true;
    }
    std::erase(result_.source.flags, FlagGroup{"-U" + name});
    defines[name] =
        equals == std::string::npos ? std::nullopt : std::optional(macro->substr(equals + 1));
    if (name == "TORCH_EXTENSION_NAME" && result_.target.empty()) {
      result_.target = defines[name].value_or("");
    }
    return true;
  }

  void note_archs(const std::string& text) {
    const auto code = text.find("code=");
    for (const auto name :
         split(std::string_view(text).substr(code == std::string::npos ? 0 : code + 5), "[],\"")) {
      try {
        if (name.starts_with("compute_")) {
          manifest_.archs.push_back({std::string(name)});
        } else {
          append(manifest_.archs, target::parse_arch(name));
        }
      } catch (const Error&) {
        // A name such as "native" or "all" is no architecture; the user will have to name some.
      }
    }
  }

  bool read_kind() {
    if (target::sets_target(word_)) {
      const auto equals = word_.find('=');
      note_archs(equals != std::string::npos ? word_.substr(equals + 1)
                 : words_.empty()            ? ""
                                             : next());
    } else if (const auto language = value({"-x", "--x"})) {
      language_ = *language;
    } else if (const auto setting = value({"-rdc", "--relocatable-device-code"})) {
      result_.relocatable = *setting == "true";
    } else if (is_one_of(word_, {"-dc", "--device-c", "-fgpu-rdc"})) {
      result_.relocatable = true;
    } else if (const auto host = value({"-ccbin", "--compiler-bindir"})) {
      manifest_.note(fmt::format("the old build gave nvcc {0}; set CXX={0} to keep that", *host));
    } else if (word_.ends_with("-forward-unknown-to-host-compiler")) {
      forwards_ = true;
    } else {
      return false;
    }
    return true;
  }

  /// Whether the current word is a flag that kjit sets itself, or has by default.
  bool is_dropped() {
    return value({"-MF", "-MT", "-MQ", "--dependency-output", "--rocm-path", "--cuda-path",
                  "--threads", "-t"}) ||
           is_one_of(word_, {"-c", "--compile", "-MD", "-MMD", "-MP", "-fPIC", "-fPIE", "-O3",
                             "-std=c++17", "--generate-dependencies-with-compile"});
  }

  void keep() {
    auto& flags = result_.source.flags;
    if (const auto list = value({"-Xcompiler", "--compiler-options"})) {
      for (const auto& flag : split_words(replace_all(*list, ",", " "))) {
        if (!is_one_of(flag, {"-fPIC", "-fPIE"})) {
          flags.push_back({"-Xcompiler=" + flag});
        }
      }
      return;
    }
    if (!word_.starts_with('-') && !flags.empty()) {
      flags.back().push_back(word_);
      return;
    }
    flags.push_back({word_});
    const bool takes_option =
        (word_.starts_with("-X") || word_.ends_with("-options") || word_ == "-mllvm") &&
        !contains(word_, "=");
    if (takes_option && !words_.empty()) {
      flags.back().push_back(next());
    }
  }

  void keep_portable_flags() {
    std::erase_if(result_.source.flags, [&](FlagGroup& flag) {
      const std::string& word = flag[0];
      if (word.starts_with("-Xcompiler=")) {
        flag = {word.substr(word.find('=') + 1)};
        return false;
      }
      const bool is_portable = word.starts_with("-std=c") || word.starts_with("-O") ||
                               word.starts_with("-U") || word.starts_with("-D") ||
                               is_one_of(word, {"-g", "-include"});
      if (!is_portable) {
        manifest_.note(fmt::format("left out {}, as another compiler gets that source now",
                                   quote_words(flag)));
      }
      return !is_portable;
    });
  }

  std::string directory_;
  std::deque<std::string> words_;
  NewManifest& manifest_;
  Disk& disk_;
  Translated result_;
  std::string word_;
  std::string language_;
  bool is_nvcc_ = false;
  bool forwards_ = false;
  int option_files_ = 0;
};

}  // namespace

Translated translate_command(const std::string& directory, const std::string& file,
                             const Strings& words, NewManifest& manifest, Disk& disk) {
  return CommandReader(directory, file, words, manifest, disk).read();
}

}  // namespace kjit::init
