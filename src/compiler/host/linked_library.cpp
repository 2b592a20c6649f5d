#include "compiler/host/linked_library.hpp"

#include <elf.h>
#include <fmt/format.h>

#include <set>

#include "binary/kernels.hpp"
#include "compiler/argument_paths.hpp"
#include "compiler/identity.hpp"
#include "util/error.hpp"
#include "util/file.hpp"
#include "util/machine.hpp"
#include "util/path.hpp"

namespace kjit::compiler {
namespace {

using binary::ElfFile, binary::read_dynamic_part;

/// Whether a process must have only one copy of this library, wherever the link found it: the C and
/// C++ runtimes, the frameworks that load kernels, and the toolkits, which pip spreads over many
/// directories.
bool is_never_shipped(const std::string& name) {
  static const Strings patterns = split_words(
      "ld-linux* libmvec.* libgomp.* libomp.* libatomic.* libc++*.so* lib[atl]san.* libubsan.* "
      "libpython3* libtorch*.so libc10*.so libtvm_ffi.* libcuda.* libcudart.* libcublas.* "
      "libcublasLt.* libcufft*.so* libcufile* libcupti.* libcurand.* libcusolver* libcusparse.* "
      "libnpp* libnvjpeg.* libnvrtc* libnvJitLink.* libnvfatbin.* libnvToolsExt.* libnvidia-* "
      "libamdhip64.* libhiprtc* libhsa-runtime64.* libamd_comgr.* libhipblas* libhipfft* "
      "libhiprand.* libhipsolver.* libhipsparse* librocblas.* librocfft.* librocrand.* "
      "librocsolver.* librocsparse.* libMIOpen.* librccl.*");
  return is_system_runtime(name) || matches_any(patterns, name);
}

/// Whether Python, PyTorch or tvm-ffi has the symbol in the process that loads a kernel library.
bool is_of_a_framework(const std::string& symbol) {
  static const Strings names = split_words(
      "Py[A-Z_]* _Py[A-Z_]* TVMFFI[A-Z]* aoti_torch_* torch_call_dispatcher torch_library_impl "
      "torch_parallel_for torch_get_thread_idx torch_get_num_threads torch_set_requires_grad "
      "torch_get_*_data_ptr torch_*_stable_ivalue torch_*_list* torch_list_* torch_string_* "
      "torch_*_string torch_*cuda_* torch_c10_* torch_parse_device_string THP[A-Z]* THCP[A-Z]*");
  if (!symbol.starts_with("_Z")) {
    return matches_any(names, symbol);
  }
  // What stands before a mangled name's first number says only what kind of thing it is.
  const auto name = std::string_view(symbol).substr(
      std::min(symbol.find_first_of("123456789", symbol.starts_with("_ZTh") ? symbol.find('N') : 0),
               symbol.size()));
  const bool is_nested = symbol.find('N') < symbol.size() - name.size();
  const auto is_in = [&](std::string_view space) { return is_nested && name.starts_with(space); };
  const auto bare = name.substr(std::min(name.find_first_not_of("0123456789"), name.size()));
  return is_in("2at") || is_in("3c10") || is_in("5torch") || is_in("6caffe2") || is_in("4c10d") ||
         is_in("3tvm3ffi") || bare.starts_with("THP") ||
         (is_in("8pybind116detail11type_caster") && contains_any(name, {"N2at", "N3c10"}));
}

/// A library that the flags give by path is linked by its bare name. This finds its logical path.
std::string in_its_directory(const std::string& file, const Workspace& workspace) {
  for (const auto& root : contains(file, "/") ? Strings{} : list_directory(workspace.path(""))) {
    if (std::string other = path::join(root, file);
        real_path(workspace.path(other)) == real_path(workspace.path(file))) {
      return other;
    }
  }
  return file;
}

}  // namespace

LinkedLibrary::LinkedLibrary(const std::string& file, const Strings& traced,
                             const Toolchain& toolchain, const Link& link, Workspace& workspace)
    : toolchain_(toolchain),
      link_(link),
      workspace_(workspace),
      library_(read_dynamic_part(workspace.path(file)).value_or(ElfFile{})) {
  const auto note_directories = [&](Dialect, const Argument& argument, std::size_t) {
    if (argument.role == Role::library_directory ||
        is_one_of(argument.name, {"-rpath", "-rpath-link"})) {
      directories_.push_back(argument.value);
    }
  };
  const auto unchanged = [](const Argument&, const std::string& path) { return path; };
  edit_paths(Dialect::gnu, link.flags, {unchanged, note_directories});
  append(directories_, toolchain.library_dirs);
  for (const auto& printed : traced) {
    const std::string read = in_its_directory(printed, workspace);
    const bool is_static = is_one_of(path::extension(read), {".o", ".a"});
    const auto other = is_static ? std::nullopt : read_dynamic_part(workspace.path(read), false);
    const std::string name = !other || other->soname.empty() ? path::name(read) : other->soname;
    if (other && is_system_runtime(name)) {
      runtimes_.push_back(read);
    }
    if (other && has(library_.needed, name) && files_.try_emplace(name, read).second) {
      add_once(directories_, path::parent(read));
      if (is_own(name, read)) {
        own_.push_back(read);
      }
    }
  }
  append(directories_, {fmt::format("/usr/lib/{}-linux-gnu", host_cpu()), "/usr/lib64", "/usr/lib",
                        "/usr/local/lib"});
  // The loop appends to `own_`, so that indirect dependencies are visited too.
  for (std::size_t i = 0; i < own_.size(); ++i) {
    for (const auto& needed : add_needed(std::string(own_[i]))) {
      if (is_own(path::name(needed), needed)) {
        own_.push_back(needed);
        indirect_.push_back(needed);
      }
    }
  }
}

bool LinkedLibrary::is_own(const std::string& name, const std::string& file) const {
  const std::string directory = real_path(workspace_.path(path::parent(file)));
  const auto is_there = [&](const std::string& other) {
    return real_path(workspace_.path(other)) == directory;
  };
  return !is_never_shipped(name) && !is_system_library_directory(directory) &&
         path::name(directory) != "stubs" && !contains(directory, "/sysroot/") &&
         std::ranges::none_of(toolchain_.library_dirs, is_there);
}

Strings LinkedLibrary::add_needed(const std::string& file) {
  const ElfFile library = read_dynamic_part(workspace_.path(file), false).value_or(ElfFile{});
  Strings directories;
  for (const auto directory : split(library.run_path, ":")) {
    directories.push_back(
        replace_all(replace_all(directory, "${ORIGIN}", "$ORIGIN"), "$ORIGIN", path::parent(file)));
  }
  directories.push_back(path::parent(file));
  append(directories, directories_);
  Strings added;
  for (const auto& name : library.needed) {
    if (contains(name, "/") && has(own_, file) && link_.run_paths.empty()) {
      throw Error(Fault::failed,
                  fmt::format("{} needs {} by that path, so it cannot be shipped", file, name),
                  "link it with -L and -l, or give the other library a soname");
    }
    for (auto directory = directories.begin();
         !files_.contains(name) && directory != directories.end(); ++directory) {
      const std::string candidate = path::join(*directory, name);
      if (read_dynamic_part(workspace_.path(candidate), false)) {
        added.push_back(files_[name] = candidate);
      }
    }
    if (!files_.contains(name) && is_never_shipped(name)) {
      add_once(unchecked_, file);
    }
  }
  return added;
}

void LinkedLibrary::check_symbols() {
  constexpr std::size_t kMostNamed = 5;
  std::set<std::string> undefined;
  const auto add_undefined = [&](const ElfFile& user) {
    for (const auto& symbol : user.dynamic_symbols) {
      // A symbol with a version got it from the library that has it.
      if (symbol.section == SHN_UNDEF && symbol.binding == STB_GLOBAL && !symbol.has_version &&
          !is_of_a_framework(symbol.name) && !matches_any(link_.allow_undefined, symbol.name) &&
          !matches_any(link_.allow_undefined, binary::demangle(symbol.name))) {
        undefined.insert(symbol.name);
      }
    }
  };
  const auto remove_defined = [&](const ElfFile& provider) {
    for (const auto& symbol : provider.dynamic_symbols) {
      if (symbol.section != SHN_UNDEF) {
        undefined.erase(symbol.name);
      }
    }
  };
  add_undefined(library_);
  for (const auto& file : own_) {
    if (!has(unchecked_, file)) {
      add_undefined(read_dynamic_part(workspace_.path(file)).value_or(ElfFile{}));
    }
  }
  remove_defined(library_);
  // An own library may count on the C and C++ runtimes, which the process has in any case.
  Strings files = runtimes_;
  for (const auto& file : files_) {
    files.push_back(file.second);
  }
  for (std::size_t i = 0; i < files.size() && !undefined.empty(); ++i) {
    const std::string file = files[i];
    add_once(workspace_.reads.files, file);
    remove_defined(read_dynamic_part(workspace_.path(file)).value_or(ElfFile{}));
    append(files, add_needed(file));
  }
  Strings names;
  for (const auto& symbol : undefined) {
    workspace_.log +=
        fmt::format("undefined symbol: {}\n", names.emplace_back(binary::demangle(symbol)));
  }
  if (!names.empty()) {
    names.resize(std::min(names.size(), kMostNamed));
    throw Error(Fault::failed,
                fmt::format("the library could not load, since nothing defines {}{}",
                            join(names, ", "), undefined.size() > kMostNamed ? " and more" : ""),
                "add the source or the library that does, or list in 'allow_undefined' what the "
                "loading process has");
  }
}

void drop_unasked_run_paths(std::string& library, const Strings& flags) {
  const std::string old = binary::parse_elf(library).run_path;
  Strings kept;
  for (const auto directory : split(old, ":")) {
    const auto names_it = [&](const std::string& flag) {
      return !flag.starts_with("-L") && contains(flag, directory);
    };
    if (!directory.starts_with('/') || std::ranges::any_of(flags, names_it)) {
      kept.emplace_back(directory);
    }
  }
  std::string wanted = join(kept, ":");
  // The string table may share the run path's last component with a symbol's name, so only the
  // bytes before that component are overwritten.
  const std::size_t capacity = old.rfind('/') + 1;
  if (wanted.size() < capacity) {
    wanted.resize(capacity);
    library.replace(library.find(old + '\0'), capacity, wanted);
  }
}

}  // namespace kjit::compiler
