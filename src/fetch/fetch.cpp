#include "fetch/fetch.hpp"

#include <unistd.h>

#include "fetch/crawl.hpp"
#include "fetch/overwrite.hpp"
#include "fetch/partial.hpp"
#include "net/parallel.hpp"
#include "util/disk.hpp"
#include "util/error.hpp"
#include "util/lock.hpp"
#include "util/log.hpp"
#include "util/machine.hpp"
#include "util/path.hpp"
#include "util/progress.hpp"

namespace kjit::fetch {
namespace {

/// The server is taken for dead after so many files in a row that it failed to send.
constexpr int kMostFailuresInARow = 8;

class Fetcher {
 public:
  explicit Fetcher(const FetchRequest& request)
      : request_(request), state_(path::join(request.into, net::kFetchState)) {
    result_.sha256 = request.sha256;
  }

  Fetched run() {
    const bool is_offline =
        request_.network.offline && request_.source.kind != net::Endpoint::Kind::directory;
    const bool is_listed = read_listings();
    if (is_listed && verify_local() && is_recorded(local_listing())) {
      return result_;
    }
    if (is_offline && !(is_listed && result_.missing.empty())) {
      for (const auto& path : result_.missing) {
        result_.problems.push_back(path + ": missing or damaged, and kjit is offline");
      }
      return result_;
    }
    const Locks lock = take_lock();
    may_download_ = !is_offline;
    if (!read_listings()) {
      throw Error(Fault::failed, fmt::format("{} changed meanwhile", request_.into));
    }
    if (!request_.is_own_directory) {
      require_replaceable(request_.into,
                          net::narrow(listing_, net::select_items(listing_, request_.filter)));
    }
    if (!verify_local()) {
      download();
    }
    if (result_.missing.empty()) {
      record();
    }
    return result_;
  }

 private:
  [[nodiscard]] std::string local(std::string_view name) const {
    return path::join(request_.into, name);
  }

  net::Transport& transport() {
    if (!transport_) {
      transport_ = net::open_transport(request_.source, request_.network);
    }
    return *transport_;
  }

  /// Locks the destination. A complete fetch removes the state directory, so a lock counts only if
  /// its file is still there.
  [[nodiscard]] Locks take_lock() const {
    const std::string file = state_ + "/lock";
    for (int tries = 1000;;) {
      if (!can_write_in(state_)) {
        throw os_error("write", request_.into);
      }
      Locks lock(file);
      const auto before = stamp_of_entry(file);
      lock.take({}, request_.into);
      const auto after = stamp_of_entry(file);
      // Where no lock file can be made, the writes that follow say why.
      if ((before && after && before->inode == after->inode) || --tries == 0) {
        return lock;
      }
    }
  }

  /// Reads a listing file from a local copy, or else downloads it. Returns nothing where it may not
  /// be downloaded, or where it has no checksum and an HTTP server lacks it.
  std::optional<std::string> obtain(const std::string& name, const std::string& sum) {
    for (const auto& path : sum.empty() ? Strings{} : Strings{local(name), state_ + "/" + sum}) {
      if (auto text = try_read_file(path, aot::kLargestIndex); text && sha256(*text) == sum) {
        return text;
      }
    }
    if (!may_download_) {
      result_.missing = {name};
      return std::nullopt;
    }
    net::Reply reply;
    Meter meter(fmt::format("fetching {}/{}", request_.source.shown, name), 1);
    transport().add({name, [&](net::Reply& answer) { reply = std::move(answer); },
                     std::min(request_.largest_file, name == net::kIndexFile ? kGiB : 64 * kMiB)});
    transport().run([&] { meter.show(0, transport().moved); });
    if (reply.is == net::Reply::Is::absent && sum.empty() &&
        request_.source.kind == net::Endpoint::Kind::http) {
      return std::nullopt;
    }
    const std::string found = sha256(reply.body);
    if (reply.is != net::Reply::Is::done || (!sum.empty() && found != sum)) {
      throw Error(Fault::failed,
                  fmt::format("cannot fetch {}/{}: {}", request_.source.shown, name,
                              reply.cause.empty() ? describe_mismatch(sum, found) : reply.cause));
    }
    keep(reply.body);
    return std::move(reply.body);
  }

  void keep(const std::string& text) const {
    replace_file(state_ + "/" + sha256(text), text, state_);
  }

  bool read_listings() {
    listing_ = {};
    if (auto text = obtain(net::kChecksumsFile, request_.sha256)) {
      listing_.text = std::move(*text);
      listing_.sums = net::parse_checksums(listing_.text, request_.source.shown + "/checksums.txt");
      result_.sha256 = sha256(listing_.text);
    } else if (may_download_ && request_.sha256.empty()) {
      for (const auto& path : crawl(transport(), request_.source)) {
        listing_.sums[path];
      }
      return true;
    } else {
      return false;
    }
    if (const auto listed = listing_.sums.find(net::kIndexFile); listed != listing_.sums.end()) {
      auto text = obtain(net::kIndexFile, listed->second);
      if (!text) {
        return false;
      }
      listing_.set_index(std::move(*text), request_.source.shown + "/index.json");
    }
    return true;
  }

  /// Checks the local files against their checksums. True where all selected files are intact.
  bool verify_local() {
    std::vector<std::pair<const std::string*, Stamp>> unknown;
    for (const auto& [path, sum] : listing_.sums) {
      const auto stamp = stamp_of_entry(local(path));
      if (const auto known = verified_.find(path);
          known == verified_.end() || known->second != stamp) {
        verified_.erase(path);
        if (stamp) {
          unknown.emplace_back(&path, *stamp);
        }
      }
    }
    Strings found(unknown.size());
    net::in_parallel(unknown.size(), available_resources().cpus, [&](std::size_t i) {
      found[i] = net::sha256_of_file(local(*unknown[i].first));
    });
    for (std::size_t i = 0; i < unknown.size(); ++i) {
      const std::string& sum = listing_.sums[*unknown[i].first];
      if (!found[i].empty() && (sum.empty() || sum == found[i])) {
        verified_[*unknown[i].first] = unknown[i].second;
      }
    }
    result_.files = 0;
    result_.missing.clear();
    for (const auto& [path, sum] :
         net::narrow(listing_, net::select_items(listing_, request_.filter)).sums) {
      if (path != net::kIndexFile || listing_.text.empty()) {
        ++result_.files;
        if (!verified_.contains(path)) {
          result_.missing.push_back(path);
        }
      }
    }
    return result_.missing.empty();
  }

  void download() {
    auto sizes = listing_.sizes();
    Strings wanted = result_.missing;
    std::uint64_t total = 0;
    for (const auto& path : wanted) {
      total += sizes[path];
    }
    std::ranges::stable_sort(wanted, std::greater(), [&](const auto& path) { return sizes[path]; });
    int failures = 0;
    for (const auto& path : wanted) {
      const auto then = [&](const net::Reply& reply) {
        failures = reply.is == net::Reply::Is::failed ? failures + 1 : 0;
        if (failures == kMostFailuresInARow) {
          transport().abandon();
        }
        if (reply.is == net::Reply::Is::done) {
          verified_[path] = {};
          ++result_.fetched;
        } else {
          result_.problems.push_back(fmt::format("{}: {}", path, reply.cause));
        }
      };
      transport().add({path, then, sizes[path] > 0 ? sizes[path] : request_.largest_file,
                       std::make_shared<PartialFile>(local(path), listing_.sums[path], state_)});
    }
    log::info("fetching {} from {}", plural(wanted.size(), "file"), request_.source.shown);
    Meter meter("fetching", wanted.size(), total);
    const std::uint64_t before = transport().moved;
    transport().run([&] { meter.show(result_.fetched, transport().moved - before); });
    result_.bytes = transport().moved - before;
    std::erase_if(result_.missing, [&](const auto& path) { return verified_.contains(path); });
    std::ranges::sort(result_.problems);
  }

  /// The listing of the items whose local files are all intact.
  [[nodiscard]] net::Listing local_listing() const {
    auto items = net::items_of(listing_);
    std::erase_if(items, [&](const net::Item& item) {
      return !std::ranges::all_of(item.files, [&](auto& path) { return verified_.contains(path); });
    });
    return net::narrow(listing_, items);
  }

  [[nodiscard]] bool holds(const char* name, const std::string& text) const {
    return text.empty() || try_read_file(local(name)) == text;
  }
  [[nodiscard]] bool is_recorded(const net::Listing& here) const {
    return holds(net::kIndexFile, here.index_text) && holds(net::kChecksumsFile, here.text);
  }

  void record() {
    net::Listing here = local_listing();
    if (listing_.text.empty()) {
      for (auto& [path, sum] : here.sums) {
        sum = net::sha256_of_file(local(path));
      }
      here.text = net::format_checksums(here.sums);
      result_.sha256 = sha256(here.text);
    }
    const bool is_whole = listing_.text.empty() || here.text == listing_.text;
    if (!is_whole) {
      keep(listing_.text);
      keep(listing_.index_text);
    }
    for (const auto& [name, text] : {std::pair(net::kIndexFile, &here.index_text),
                                     std::pair(net::kChecksumsFile, &here.text)}) {
      if (!holds(name, *text)) {
        replace_file(local(name), *text, state_);
      }
    }
    if (is_whole) {
      // The lock goes last: from then on another process may be at work here.
      for (const auto& name : list_directory(state_)) {
        if (name != "lock") {
          unlink(path::join(state_, name).c_str());
        }
      }
      unlink((state_ + "/lock").c_str());
      rmdir(state_.c_str());
    }
  }

  const FetchRequest& request_;
  std::string state_;
  std::unique_ptr<net::Transport> transport_;
  bool may_download_ = false;
  /// The server's listing. Its text and checksums are empty where it was crawled from HTML.
  net::Listing listing_;
  std::map<std::string, Stamp> verified_;
  Fetched result_;
};

}  // namespace

Fetched fetch_directory(const FetchRequest& request) { return Fetcher(request).run(); }

std::string describe_problems(const FetchRequest& request, const Fetched& fetched) {
  constexpr std::size_t kMostShown = 50;
  Strings shown = fetched.problems;
  shown.resize(std::min(shown.size(), kMostShown));
  if (fetched.missing.size() > shown.size()) {
    shown.push_back(fmt::format("and {} more", fetched.missing.size() - shown.size()));
  }
  return fmt::format("{} lacks {} of {}:\n  {}", request.into,
                     plural(fetched.missing.size(), "file"), request.source.shown,
                     join(shown, "\n  "));
}

}  // namespace kjit::fetch
