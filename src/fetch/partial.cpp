#include "fetch/partial.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include "net/listing.hpp"
#include "util/error.hpp"
#include "util/path.hpp"
#include "util/signals.hpp"

namespace kjit::fetch {
namespace {

constexpr std::uint64_t kStop = UINT64_MAX;
constexpr std::uint64_t kStride = 2 * kMiB;

}  // namespace

PartialFile::PartialFile(std::string path, std::string sha256, const std::string& staging)
    : path_(std::move(path)),
      sha256_(std::move(sha256)),
      partial_(path::join(staging, hash(sha256_ + path_).hex() + ".part")) {}

PartialFile::~PartialFile() {
  stop_hasher();
  if (file_ && (size_ == 0 || sha256_.empty())) {
    unlink(partial_.c_str());
  }
}

std::uint64_t PartialFile::begin() {
  if (!file_) {
    file_ = Descriptor(open(partial_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW,
                            net::is_library_name(path_) ? 0777 : 0666));
    if (!file_) {
      throw os_error("write", partial_);
    }
    size_ = static_cast<std::uint64_t>(std::max<off_t>(lseek(file_.get(), 0, SEEK_END), 0));
    sum_.emplace();
  }
  if (sha256_.empty()) {
    clear();
  }
  return size_;
}

void PartialFile::clear() {
  stop_hasher();
  if (ftruncate(file_.get(), 0) != 0) {
    throw os_error("write", partial_);
  }
  size_ = hashed_ = 0;
  sum_.emplace();
}

void PartialFile::add(std::string_view bytes) {
  if (!hasher_.joinable() && hashed_ == size_ && size_ < kStride) {
    sum_->add(bytes);
    hashed_ += bytes.size();
  } else if (!hasher_.joinable()) {
    written_ = size_;
    hasher_ = std::thread([this] { hash_in_background(); });
  }
  while (!bytes.empty()) {
    const auto count = TEMP_FAILURE_RETRY(
        pwrite(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(size_)));
    if (count < 0) {
      throw os_error("write", path_);
    }
    size_ += static_cast<std::uint64_t>(count);
    bytes.remove_prefix(static_cast<std::size_t>(count));
  }
  written_ = size_;
  written_.notify_one();
}

void PartialFile::hash_in_background() {
  block_signals_in_this_thread();
  for (std::uint64_t end = written_; end != kStop; end = written_) {
    const std::uint64_t before = hashed_;
    hashed_ = sum_->add_file(file_.get(), hashed_, std::min(end, hashed_ + kStride));
    if (hashed_ == before) {
      written_.wait(end);
    }
  }
}

void PartialFile::stop_hasher() {
  if (hasher_.joinable()) {
    written_ = kStop;
    written_.notify_one();
    hasher_.join();
  }
}

std::string PartialFile::finish() {
  stop_hasher();
  sum_->add_file(file_.get(), hashed_, size_);
  if (const std::string found = sum_->finish(); !sha256_.empty() && found != sha256_) {
    clear();
    return describe_mismatch(sha256_, found);
  }
  if (!file_.close()) {
    throw os_error("write", path_);
  }
  const auto move = [&] { return rename(partial_.c_str(), path_.c_str()) == 0; };
  if (!move()) {
    make_directories(path::parent(path_));
    if (!move()) {
      throw os_error("write", path_);
    }
  }
  return {};
}

std::string describe_mismatch(std::string_view expected, std::string_view found) {
  return fmt::format("checksum mismatch: expected SHA-256 {}, but found {}", expected, found);
}

}  // namespace kjit::fetch
