#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <thread>

#include "net/checksum.hpp"
#include "net/transport.hpp"
#include "util/file.hpp"

namespace kjit::fetch {

/// A download that grows in `staging`, where a later process can resume it, and is renamed to
/// `path` once its checksum holds. Without a checksum anything is taken, and nothing is resumed.
class PartialFile : public net::Sink {
 public:
  PartialFile(std::string path, std::string sha256, const std::string& staging);
  ~PartialFile() override;

  std::uint64_t begin() override;
  void clear() override;
  void add(std::string_view bytes) override;
  std::string finish() override;

 private:
  void hash_in_background();
  void stop_hasher();

  std::string path_;
  std::string sha256_;
  std::string partial_;
  Descriptor file_;
  std::uint64_t size_ = 0;
  std::optional<net::Sha256> sum_;
  std::uint64_t hashed_ = 0;
  /// Hashing is slower than a fast link, so a thread reads a large file back while it grows.
  std::thread hasher_;
  /// How far `hasher_` may read, or kStop.
  std::atomic<std::uint64_t> written_ = 0;
};

std::string describe_mismatch(std::string_view expected, std::string_view found);

}  // namespace kjit::fetch
