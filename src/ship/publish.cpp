#include "ship/publish.hpp"

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/log.hpp"
#include "base/path.hpp"
#include "base/progress.hpp"
#include "remote/overwrite.hpp"
#include "remote/partial.hpp"
#include "ship/verify.hpp"

namespace kjit {
namespace {

using Loaders = std::map<std::string, std::function<std::string()>>;

void warn_of_replacing(Transport& transport, const Listing& listing, const Endpoint& target) {
  transport.add({kChecksumsFile, [&](const Reply& reply) {
                   if (reply.is == Reply::Is::failed) {
                     throw Error(Fault::failed,
                                 fmt::format("cannot reach {}: {}", target.shown, reply.cause));
                   }
                   if (reply.is == Reply::Is::done && reply.body != listing.text) {
                     log::warning(
                         "this replaces {}, whose pin {} will no longer work; {{sha256}} in the "
                         "URL keeps each version",
                         target.shown, sha256(reply.body));
                   }
                 }});
  Meter meter("reaching " + target.shown, 1);
  transport.run([&] { meter.show(0, 0); });
}

}  // namespace

std::uint64_t publish(const std::string& directory, const Listing& listing, const Strings& extras,
                      const Endpoint& target, const Network& network) {
  if (network.offline && target.kind != Endpoint::Kind::directory) {
    throw Error(Fault::failed, fmt::format("cannot publish to {}: kjit is offline", target.shown),
                "unset KJIT_OFFLINE");
  }
  if (target.kind == Endpoint::Kind::directory &&
      real_path(path::absolute(target.root)) == real_path(path::absolute(directory))) {
    throw Error(Fault::usage, fmt::format("{} is the directory that is to be published", directory),
                "name the place where it goes, after it");
  }
  Loaders files;
  for (const auto& listed : listing.sums) {
    files[listed.first] = [&] {
      std::string bytes = read_file(path::join(directory, listed.first));
      if (const std::string found = sha256(bytes); found != listed.second) {
        throw Error(Fault::failed, describe_mismatch(listed.second, found));
      }
      return bytes;
    };
  }
  for (const auto& extra : extras) {
    const std::string name = path::name(extra);
    read_file(extra, 1);
    if (is_one_of(name, {kChecksumsFile, kIndexFile}) ||
        !files.emplace(name, [&] { return read_file(extra); }).second) {
      throw Error(Fault::usage, fmt::format("{} has the name of another file to publish", extra));
    }
  }
  require_sound(directory, listing.sums);
  if (target.kind == Endpoint::Kind::directory) {
    require_replaceable(target.root, listing);
  }
  const std::size_t count = files.size() + 1;
  Loaders index;
  index.insert(files.extract(kIndexFile));
  const Loaders checksums{{kChecksumsFile, [&] { return listing.text; }}};

  const auto transport = open_transport(target, network);
  warn_of_replacing(*transport, listing, target);
  const std::uint64_t before = transport->moved;
  std::size_t done = 0;
  Meter meter("publishing to " + target.shown, count);
  for (const Loaders* stage : {&std::as_const(files), &std::as_const(index), &checksums}) {
    for (const auto& file : *stage) {
      const auto then = [&](const Reply& reply) {
        if (reply.is != Reply::Is::done) {
          throw Error(Fault::failed, fmt::format("cannot publish {} to {}: {}", file.first,
                                                 target.shown, reply.cause));
        }
        ++done;
      };
      transport->add({.path = file.first, .then = then, .load = file.second});
    }
    transport->run([&] { meter.show(done, transport->moved - before); });
  }
  return transport->moved - before;
}

}  // namespace kjit
