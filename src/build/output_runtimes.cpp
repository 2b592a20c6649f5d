// The files in an AOT directory that its artifacts need: shared libraries and downloads.
#include "binary/elf.hpp"
#include "build/output.hpp"
#include "util/log.hpp"
#include "util/path.hpp"

namespace kjit::build {

void OutputDirectory::copy_runtime(const std::string& source, const std::string& name,
                                   bool executable) {
  const auto digest = planner_.disk.digest(source);
  if (digest && (build_log_.runtimes[name].content != digest || state_.digest(name) != digest)) {
    const std::string bytes = planner_.disk.read(source);
    write("aot/" + name, bytes, executable);
    build_log_.runtimes[name] = {{name, sha256(bytes), bytes.size()}, hash(bytes)};
  }
}

void OutputDirectory::add_downloads(std::set<std::string>& needed) {
  for (const auto& variant : selection_.variants) {
    for (const auto& pin : variant.prebuilt) {
      if (!installed_.contains(planner_.path_of(variant)) ||
          !installed_.insert(plan::pinned_path(pin)).second) {
        continue;
      }
      const fetch::Download& download = planner_.pinned.need(pin);
      for (const auto& file : download.files) {
        const std::string name = path::join(plan::pinned_path(pin), file.path);
        copy_runtime(path::join(download.directory, file.path), name, false);
        if (!build_log_.runtimes.contains(name) ||
            build_log_.runtimes[name].runtime.sha256 != file.sha256) {
          throw Error(Fault::failed,
                      fmt::format("{}/{} changed during the build", download.directory, file.path),
                      "build again");
        }
      }
    }
  }
  std::set<std::string> directories;
  for (const auto& [path, record] : build_log_.records) {
    if (record.has_file()) {
      directories.insert(record.artifact.downloads.begin(), record.artifact.downloads.end());
    }
  }
  for (const auto& directory : directories) {
    for (auto file = build_log_.runtimes.lower_bound(directory);
         file != build_log_.runtimes.end() && file->first.starts_with(directory); ++file) {
      needed.insert(file->first);
    }
  }
}

void OutputDirectory::add_cuda_runtime(std::set<std::string>& needed) {
  for (const auto& [path, record] : build_log_.records) {
    for (const auto& library : record.artifact.contents.needs) {
      if (record.artifact.vendor != Vendor::cuda || !library.starts_with("libcudart.so")) {
        continue;
      }
      const std::string name = "lib/" + library;
      needed.insert(name);
      if (!installed_.contains(path) || !installed_.insert(name).second) {
        continue;
      }
      const Toolchain& toolchain =
          planner_.toolchains.of(Vendor::cuda, compiler::Engine::driver).toolchain;
      copy_runtime(path::join(path::parent(toolchain.paths.resolve(toolchain.runtime)), library),
                   name, true);
    }
  }
}

void OutputDirectory::note_own_libraries(const VariantState& state) {
  const auto& [product, paths] = state.resolution.used.back();
  for (const auto& dep : product->entry.inputs.own) {
    if (dep.is != Dependency::Is::shipped) {
      continue;
    }
    const std::string file = paths.resolve(dep.path);
    const std::string soname =
        binary::read_dynamic_part(file, false).value_or(binary::ElfFile{}).soname;
    const std::string name = soname.empty() ? path::name(dep.path) : soname;
    const OwnLibrary library{file, dep.digest, state.variant->name};
    const OwnLibrary& first = own_libraries_.try_emplace("lib/" + name, library).first->second;
    if (contains(name, "/")) {
      throw Error(Fault::failed,
                  fmt::format("{} needs {} by the path {}, so it cannot be shipped", library.user,
                              file, name),
                  "give that library a soname without a directory");
    }
    if (first.content != dep.digest) {
      throw Error(Fault::failed,
                  fmt::format("{} needs {} and {} needs {}, and both would be aot/lib/{}",
                              first.user, first.file, library.user, file, name),
                  "give the libraries different sonames, or use two output directories");
    }
  }
}

void OutputDirectory::add_own_libraries(std::set<std::string>& needed) {
  for (const auto& [name, library] : own_libraries_) {
    copy_runtime(library.file, name, true);
  }
  Strings outdated;
  for (const auto& [path, record] : build_log_.records) {
    for (const auto& library : record.artifact.contents.needs) {
      const auto own = own_libraries_.find("lib/" + library);
      const auto is_it = [&](const Dependency& dep) {
        return dep.is == Dependency::Is::shipped && dep.digest == own->second.content;
      };
      needed.insert("lib/" + library);
      if (own != own_libraries_.end() && !record.entries.empty() &&
          std::ranges::none_of(record.entries.back().inputs.own, is_it)) {
        log::warning("aot/{} was linked to another {}; it leaves the index", path, library);
        add_once(outdated, path);
      }
    }
  }
  for (const auto& path : outdated) {
    replace_record(path, build_log_.records.at(path).removed());
  }
}

void OutputDirectory::update_runtimes() {
  std::set<std::string> needed;
  add_own_libraries(needed);
  add_cuda_runtime(needed);
  add_downloads(needed);
  std::erase_if(build_log_.runtimes, [&](const auto& runtime) {
    if (!needed.contains(runtime.first)) {
      remove("aot/" + runtime.first);
    }
    return !needed.contains(runtime.first);
  });
}

}  // namespace kjit::build
