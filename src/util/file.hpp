#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "util/hash.hpp"
#include "util/text.hpp"

// Whole-file operations. Reads start over when a network file system reports a stale handle.

namespace kjit::inline util {

/// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() { close(); }

  [[nodiscard]] int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  /// Closes the file. Returns false where the kernel reports a write error only now.
  bool close();

 private:
  int fd_;
};

/// Reads at most the first `limit` bytes. Throws where the file cannot be read.
std::string read_file(const std::string& path, std::size_t limit = SIZE_MAX);
/// Like `read_file`, but returns nothing where the file cannot be read, whatever the cause.
std::optional<std::string> try_read_file(const std::string& path, std::size_t limit = SIZE_MAX);
Digest hash_file(const std::string& path);

/// Writes in place, making the directories. For files that nobody else is reading.
void write_file(const std::string& path, std::string_view bytes, bool executable = false);
/// Writes a temporary file in `staging` and renames it, so that a reader, or a process that has
/// the old file mapped, only ever sees a whole file.
void replace_file(const std::string& path, std::string_view bytes, const std::string& staging,
                  bool executable = false);

/// The sorted names in a directory; none where it cannot be read.
Strings list_directory(const std::string& path);
void make_directories(const std::string& path);
/// Removes a tree without following links, and ignores failures.
void remove_tree(const std::string& path);
/// True where files can be made in `directory`, or the directory itself can be.
bool can_write_in(const std::string& directory);
/// The path with all links resolved, or as given where it does not exist.
std::string real_path(const std::string& path);

}  // namespace kjit::inline util
