#include "ship/verify.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/auxv.h>

#include <filesystem>

#include "aot/host.hpp"
#include "binary/kernels.hpp"
#include "fetch/partial.hpp"
#include "net/parallel.hpp"
#include "ship/readiness.hpp"
#include "util/disk.hpp"
#include "util/error.hpp"
#include "util/file.hpp"
#include "util/machine.hpp"
#include "util/path.hpp"
#include "util/process.hpp"
#include "util/progress.hpp"
#include "util/signals.hpp"

namespace kjit::ship {
namespace {

std::string dynamic_loader() {
  Dl_info found{};
  if (dladdr(reinterpret_cast<void*>(getauxval(AT_BASE)), &found) == 0) {
    throw Error(Fault::failed, "cannot find the dynamic loader");
  }
  return found.dli_fname;
}

/// Calls `work` for each of the files, in parallel and with a meter.
void for_each_file(const std::string& what, const std::string& directory, const Strings& files,
                   const std::function<void(std::size_t, const std::string&)>& work) {
  Meter meter(what, files.size());
  net::in_parallel(files.size(), available_resources().cpus, [&](std::size_t i) {
    const std::string file = path::absolute(path::join(directory, files[i]));
    work(i, file);
    meter.add(1, stamp_of_entry(file).value_or(Stamp{}).size);
  });
}

/// What the loader prints for `ldd -r`, all in `out`.
Exit trace_loading(const std::string& loader, const std::string& library,
                   const std::string& search_path) {
  constexpr double kTimeLimit = 30;
  const Variables variables{{"LD_TRACE_LOADED_OBJECTS", "1"},
                            {"LD_WARN", "1"},
                            {"LD_BIND_NOW", "1"},
                            {"LD_LIBRARY_PATH", search_path}};
  stop_if_interrupted();
  return Process({.argv = {loader, library}, .environment = variables, .is_brief = true})
      .wait(kTimeLimit);
}

Strings undefined_symbols(std::string_view messages, const Strings& provided) {
  Strings symbols;
  for (const auto line : lines(messages)) {
    if (const auto rest = line_after(line, "undefined symbol: "); !rest.empty()) {
      const std::string symbol(rest.substr(0, rest.find_first_of(",\t")));
      const std::string name = binary::demangle(symbol);
      if (!matches_any(provided, symbol) && !matches_any(provided, name)) {
        add_once(symbols, name);
      }
    }
  }
  return symbols;
}

Strings loader_problems(const Exit& listed, const Strings& provided) {
  Strings problems;
  for (const auto raw : lines(listed.out)) {
    const auto line = trim(raw);
    const std::string name(line.substr(0, line.find(" => ")));
    if (line.ends_with("=> not found") && !matches_any(provided, name)) {
      add_once(problems, fmt::format("it needs {}, which is missing", name));
    }
  }
  for (const auto line : lines(listed.out)) {
    if (contains(line, "version `") && contains(line, "not found") && !contains(line, "weak")) {
      problems.emplace_back(line_after(line, ": "));
    }
  }
  // Undefined symbols are not reported while a library is missing, since it may define them.
  if (const Strings symbols = undefined_symbols(listed.out, provided);
      !symbols.empty() && problems.empty() && !contains(listed.out, "=> not found")) {
    problems.push_back(
        fmt::format("nothing defines {:.300}; link what does, or pass --provided for what the "
                    "loading process brings",
                    join(symbols, ", ")));
  }
  if (problems.empty() && listed.status != 0) {
    problems.push_back(fmt::format("the loader refuses it: {}", trim(listed.out)));
  }
  return problems;
}

/// The listed files that are missing or damaged.
Findings check_files(const std::string& directory, const net::Checksums& sums) {
  Findings findings;
  Strings files;
  for (const auto& [path, sum] : sums) {
    findings.push_back({path});
    files.push_back(path);
  }
  for_each_file("checking files", directory, files, [&](std::size_t i, const std::string& path) {
    const std::string& expected = sums.at(findings[i].path);
    if (const std::string found = net::sha256_of_file(path); found != expected) {
      findings[i].cause = !found.empty()         ? fetch::describe_mismatch(expected, found)
                          : stamp_of_entry(path) ? "it is not a readable file"
                                                 : "it is missing";
    }
  });
  std::erase_if(findings, [](const Finding& finding) { return finding.cause.empty(); });
  return findings;
}

Strings unlisted_files(const std::string& directory, const net::Checksums& sums) {
  namespace fs = std::filesystem;
  Strings found;
  std::error_code error;
  for (fs::recursive_directory_iterator at(directory, error), end; !error && at != end;
       at.increment(error)) {
    const std::string name = at->path().lexically_relative(directory).native();
    if (std::error_code ignored; !at->is_directory(ignored) && !sums.contains(name) &&
                                 name != net::kChecksumsFile &&
                                 !path::is_under(name, net::kFetchState)) {
      found.push_back(name);
    }
  }
  std::ranges::sort(found);
  return found;
}

/// What keeps this host, with each of the GPUs, from loading a variant of that GPU's vendor. A
/// variant that is only for other GPUs goes to `notes`.
Findings check_host(const aot::Index& index, const Archs& gpus, Findings& notes) {
  Findings findings;
  for (const auto& gpu : gpus) {
    const aot::Host host =
        aot::this_host({gpu, gpu.vendor() == Vendor::cuda ? aot::installed_driver() : 0});
    std::map<std::string, std::vector<const Artifact*>> variants;
    Archs present;
    for (const auto& artifact : index.artifacts) {
      append(present, artifact.archs);
      if (artifact.vendor == gpu.vendor()) {
        variants[artifact.name].push_back(&artifact);
      }
    }
    bool any = false;
    for (const auto& [name, artifacts] : variants) {
      Strings reasons;
      bool is_meant = false;
      for (const Artifact* artifact : artifacts) {
        add_once(reasons, why_not(*artifact, host));
        is_meant = is_meant || target::best_for(artifact->archs, {gpu});
      }
      any = any || is_meant;
      if (!has(reasons, "")) {
        (is_meant ? findings : notes).push_back({name, join(reasons, "; ")});
      }
    }
    if (!any) {
      findings.push_back(
          {net::kIndexFile, fmt::format("nothing runs on {}; the binaries are for {}", gpu.name,
                                        join(target::names_of(target::in_order(present)), ", "))});
    }
  }
  return findings;
}

/// The libraries and symbols that the dynamic loader cannot find for these libraries, apart from
/// names that `provided` matches. It runs none of their code.
Findings check_libraries(const std::string& directory, const Strings& libraries,
                         const Strings& provided, const Environment& environment) {
  const std::string loader = dynamic_loader();
  const std::string& search_path = environment.get("LD_LIBRARY_PATH");
  std::vector<Strings> problems(libraries.size());
  for_each_file("checking libraries", directory, libraries,
                [&](std::size_t i, const std::string& path) {
                  problems[i] = loader_problems(trace_loading(loader, path, search_path), provided);
                });
  Findings findings;
  for (std::size_t i = 0; i < libraries.size(); ++i) {
    for (auto& problem : problems[i]) {
      findings.push_back({libraries[i], std::move(problem)});
    }
  }
  return findings;
}

}  // namespace

std::string find_shippable(const std::string& directory) {
  for (const auto& candidate : {directory, path::join(directory, "aot")}) {
    if (stamp_of_entry(path::join(candidate, net::kChecksumsFile))) {
      return candidate;
    }
  }
  if (Disk().is_directory(directory)) {
    throw Error(Fault::failed, fmt::format("{} has no checksums.txt", directory),
                "name an AOT directory, or finish the build or fetch that makes it");
  }
  throw Error(Fault::usage, fmt::format("{} is not a directory", directory),
              Disk().is_file(directory) ? "unpack it, and name the directory"
                                        : "run `kjit build` first, or name an AOT directory");
}

void require_intact(const std::string& directory, const net::Checksums& sums) {
  std::string text;
  for (const auto& [path, cause] : check_files(directory, sums)) {
    text += fmt::format("\n  {}: {}", path, cause);
  }
  if (!text.empty()) {
    throw Error(Fault::failed, fmt::format("{} is damaged:{}", directory, text));
  }
}

Verification verify_directory(const std::string& directory, const std::string& pin,
                              const Strings& provided, const Archs& gpus,
                              const Environment& environment) {
  const std::string where = path::join(directory, net::kChecksumsFile);
  const std::string text = read_file(where);
  const net::Checksums sums = net::parse_checksums(text, where);
  Verification result{sha256(text), sums.size(), check_files(directory, sums)};
  if (!pin.empty() && net::parse_sha256(pin, "--sha256") != result.sha256) {
    result.problems.push_back(
        {net::kChecksumsFile, fetch::describe_mismatch(lower(pin), result.sha256)});
  }
  if (sums.empty()) {
    result.problems.push_back({net::kChecksumsFile, "it lists no file"});
  }
  for (auto& path : unlisted_files(directory, sums)) {
    (path == net::kIndexFile ? result.problems : result.warnings)
        .push_back({std::move(path), "checksums.txt does not list it"});
  }
  // What is damaged, or is not what was pinned, is not shown to the loader.
  if (!result.problems.empty()) {
    return result;
  }
  const net::Listing listing = net::read_listing(directory);
  if (!listing.index) {
    if (!gpus.empty()) {
      net::select_items(listing, {gpus});
      result.warnings.push_back(
          {net::kIndexFile, "there is none, so only names were matched to --arch"});
    }
    return result;
  }
  warn_of_missing(directory, *listing.index);
  append(result.problems, check_host(*listing.index, gpus, result.warnings));
  Strings libraries;
  for (const auto& artifact : listing.index->artifacts) {
    const auto loads_with = [&](const Arch& gpu) {
      return why_not(artifact, aot::this_host({gpu})).empty();
    };
    if (aot::is_library(artifact) &&
        std::ranges::any_of(gpus.empty() ? artifact.archs : gpus, loads_with)) {
      libraries.push_back(artifact.path);
    }
  }
  append(gpus.empty() ? result.warnings : result.problems,
         check_libraries(directory, libraries, provided, environment));
  return result;
}

}  // namespace kjit::ship
