#include "fetch/downloads.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include "fetch/fetch.hpp"
#include "net/checksum.hpp"
#include "util/error.hpp"
#include "util/file.hpp"
#include "util/path.hpp"
#include "util/record.hpp"
#include "util/secrets.hpp"

namespace kjit::fetch {
namespace {

/// A record beside a downloaded directory, which spares builds computing the SHA-256 of every file.
struct Receipt {
  std::string url;
  /// Empty until the download is whole.
  std::vector<aot::Runtime> files;
  /// The files' stamps and digests, with paths relative to the directory.
  std::vector<Observation> seen;
  KJIT_FIELDS(url, files, seen)
};

std::string downloads_in(const std::string& cache) {
  return cache::store_root(cache) + "/downloads";
}

Strings caches_of(const cache::CachePlaces& places) {
  Strings caches = places.writable.empty() ? Strings{} : Strings{places.writable};
  append(caches, places.layers);
  return caches;
}

Receipt read_receipt(const std::string& directory) {
  const std::string path = directory + ".receipt";
  return record::decode<Receipt>(try_read_file(path), path).value_or(Receipt{});
}

void write_receipt(const std::string& directory, Receipt receipt, const Disk& disk) {
  receipt.seen = disk.observations();
  for (auto& seen : receipt.seen) {
    seen.dep.path.erase(0, directory.size() + 1);
  }
  replace_file(directory + ".receipt", record::encode(receipt), path::parent(directory));
}

bool still_holds(const std::string& directory, const Receipt& receipt, Disk& disk) {
  auto observations = receipt.seen;
  for (auto& seen : observations) {
    seen.dep.path.insert(0, directory + "/");
  }
  return !receipt.files.empty() && disk.confirms(observations);
}

Download download_of(const std::string& directory, Receipt receipt) {
  return {std::move(receipt.url), path::name(directory), directory, std::move(receipt.files)};
}

cache::Size measure_tree(const std::string& path) {
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0) {
    return {};
  }
  if (!S_ISDIR(status.st_mode)) {
    return {static_cast<std::uint64_t>(status.st_size), 1};
  }
  cache::Size size;
  for (const auto& name : list_directory(path)) {
    size += measure_tree(path::join(path, name));
  }
  return size;
}

}  // namespace

std::optional<Download> find_download(const std::string& sha256, const cache::CachePlaces& places) {
  for (const auto& cache : caches_of(places)) {
    const std::string directory = path::join(downloads_in(cache), lower(sha256));
    Disk disk;
    if (Receipt receipt = read_receipt(directory); still_holds(directory, receipt, disk)) {
      return download_of(directory, std::move(receipt));
    }
  }
  return std::nullopt;
}

Download need_download(const std::string& url, const std::string& sha256, const cache::Store& store,
                       const Environment& environment) {
  const std::string pin = net::parse_sha256(sha256, "the sha256 of a prebuilt directory");
  const cache::CachePlaces& places = store.places();
  const std::string directory = path::join(downloads_in(places.writable), pin);
  Receipt receipt = places.writable.empty() ? Receipt{} : read_receipt(directory);
  if (Disk disk; still_holds(directory, receipt, disk)) {
    // Files that were too new for their stamps to be trusted have aged by now.
    if (disk.files_hashed() > 0 && can_write_in(path::parent(directory))) {
      write_receipt(directory, receipt, disk);
    }
    return download_of(directory, std::move(receipt));
  }
  if (auto found = find_download(pin, {.layers = places.layers})) {
    return std::move(*found);
  }
  store.prepare_to_write();
  FetchRequest request{net::parse_source(url, environment, net::ChosenBy::manifest), pin, directory,
                       net::network_from(environment)};
  request.is_own_directory = true;
  receipt = {request.source.shown};
  Disk disk;
  write_receipt(directory, receipt, disk);
  if (const Fetched fetched = fetch_directory(request); !fetched.missing.empty()) {
    throw Error(Fault::failed, describe_problems(request, fetched));
  }
  net::Checksums sums = net::read_listing(directory).sums;
  sums[net::kChecksumsFile] = pin;
  for (const auto& [name, sum] : sums) {
    const std::string bytes = disk.read(path::join(directory, name));
    if (kjit::sha256(bytes) != sum) {
      throw Error(Fault::failed, fmt::format("{}/{} changed as it was read", directory, name));
    }
    receipt.files.push_back({name, sum, bytes.size()});
  }
  write_receipt(directory, receipt, disk);
  return download_of(directory, std::move(receipt));
}

std::vector<DownloadState> list_downloads(const cache::CachePlaces& places) {
  std::vector<DownloadState> states;
  for (const auto& cache : caches_of(places)) {
    for (const auto& name : list_directory(downloads_in(cache))) {
      if (!net::is_sha256(name)) {
        continue;
      }
      const std::string directory = path::join(downloads_in(cache), name);
      DownloadState state{public_url(read_receipt(directory).url), name, directory};
      auto text = try_read_file(path::join(directory, net::kChecksumsFile));
      text =
          text ? text : try_read_file(fmt::format("{}/{}/{}", directory, net::kFetchState, name));
      net::Checksums sums;
      try {
        sums = net::parse_checksums(text.value_or(""), directory);
      } catch (const Error&) {
        ++state.missing;
      }
      sums[net::kChecksumsFile];
      for (const auto& [file, sum] : sums) {
        const cache::Size size = measure_tree(path::join(directory, file));
        state.size += size;
        state.missing += size.files == 0 ? 1 : 0;
      }
      states.push_back(std::move(state));
    }
  }
  return states;
}

cache::Size clear_downloads(const std::string& cache_directory) {
  const std::string root = downloads_in(cache_directory);
  cache::Size freed = measure_tree(root);
  remove_tree(root);
  if (const cache::Size left = measure_tree(root); left.files > 0) {
    throw Error(Fault::failed, fmt::format("cannot remove all of {}", root),
                "check its permissions, and that no build is fetching into it");
  }
  return freed;
}

}  // namespace kjit::fetch
