#include "fetch/crawl.hpp"

#include <fmt/format.h>

#include <set>

#include "net/exchange.hpp"
#include "net/listing.hpp"
#include "util/error.hpp"
#include "util/path.hpp"
#include "util/progress.hpp"

namespace kjit::fetch {
namespace {

constexpr std::size_t kMostDirectories = 10'000;
constexpr std::ptrdiff_t kDeepest = 20;

Strings links_in(const std::string& page) {
  const std::string low = lower(page);
  Strings links;
  for (auto at = low.find("<a "); at != low.npos; at = low.find("<a ", at + 1)) {
    const auto tag = std::string_view(low).substr(at, low.find_first_of("<>", at + 1) - at);
    const auto name = tag.find("href=");
    if (name == tag.npos || name + 5 == tag.size()) {
      continue;
    }
    const char first = tag[name + 5];
    const bool is_quoted = first == '"' || first == '\'';
    const std::size_t begin = name + (is_quoted ? 6 : 5);
    const auto end = std::min(tag.find(is_quoted ? first : ' ', begin), tag.size());
    links.push_back(replace_all(page.substr(at + begin, end - begin), "&amp;", "&"));
  }
  return links;
}

/// The name of the directory entry that a link on `page` points to, with a final slash for a
/// directory. Empty for a link that leads elsewhere.
std::string entry_of(const std::string& link, const std::string& page) {
  const std::string here = net::percent_decode(net::join_url(page, "./"));
  const std::string target = net::percent_decode(net::join_url(page, link));
  if (link.find_first_of("?#") != link.npos || link.empty() || !target.starts_with(here)) {
    return {};
  }
  const std::string name = target.substr(here.size());
  const bool is_entry = path::stays_inside(name) && name.find('/') >= name.size() - 1;
  return is_entry && !path::is_under(name, net::kFetchState) ? name : "";
}

}  // namespace

Strings crawl(net::Transport& transport, const net::Endpoint& endpoint) {
  std::set<std::string> files;
  std::set<std::string> directories;
  std::size_t listed = 0;
  const std::function<void(const std::string&)> visit = [&](const std::string& directory) {
    if (!directories.insert(directory).second) {
      return;
    }
    if (directories.size() > kMostDirectories || std::ranges::count(directory, '/') > kDeepest) {
      throw Error(Fault::failed, fmt::format("the listing of {} does not end", endpoint.shown));
    }
    const auto read_page = [&, directory](const net::Reply& reply) {
      if (reply.is != net::Reply::Is::done) {
        throw Error(Fault::failed,
                    fmt::format("cannot list {}/{}: {}", endpoint.shown, directory, reply.cause));
      }
      ++listed;
      for (const auto& link : links_in(reply.body)) {
        const std::string name = entry_of(link, endpoint.address(directory));
        if (name.ends_with('/')) {
          visit(directory + name);
        } else if (!name.empty()) {
          files.insert(directory + name);
        }
      }
    };
    transport.add({directory, read_page});
  };
  visit("");
  Meter meter("listing " + endpoint.shown, 0);
  transport.run([&] { meter.show(listed, transport.moved); });
  if (files.empty()) {
    throw Error(Fault::failed, fmt::format("{} lists no files", endpoint.shown));
  }
  return {files.begin(), files.end()};
}

}  // namespace kjit::fetch
