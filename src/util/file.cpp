#include "util/file.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <climits>
#include <filesystem>
#include <thread>

#include "util/error.hpp"
#include "util/path.hpp"
#include "util/temporary.hpp"

namespace kjit::inline util {
namespace {

constexpr int kTries = 8;

/// Feeds the file to `result.add` in pieces. Returns 0 or an errno.
template <class Result>
int read_once(const std::string& path, std::size_t limit, Result& result) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) {
    return errno;
  }
  std::array<char, 1 << 16> buffer;
  while (limit > 0) {
    const auto count =
        TEMP_FAILURE_RETRY(read(file.get(), buffer.data(), std::min(limit, buffer.size())));
    if (count <= 0) {
      return count == 0 ? 0 : errno;
    }
    result.add({buffer.data(), static_cast<std::size_t>(count)});
    limit -= static_cast<std::size_t>(count);
  }
  return 0;
}

template <class Result>
int read_with_retries(const std::string& path, std::size_t limit, Result& result) {
  int error = read_once(path, limit, result);
  for (int tries = 1; error == ESTALE && tries < kTries; ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(tries));
    result = Result();
    error = read_once(path, limit, result);
  }
  return error;
}

struct Bytes {
  std::string text;
  void add(std::string_view piece) { text += piece; }
};

/// Creates or truncates the file and writes `bytes`. Returns 0 or an errno.
int write_once(const std::string& path, std::string_view bytes, bool executable) {
  Descriptor file(
      open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, executable ? 0777 : 0666));
  if (!file) {
    return errno;
  }
  while (!bytes.empty()) {
    const auto count = write(file.get(), bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) {
      return errno;
    }
    bytes.remove_prefix(count < 0 ? 0 : static_cast<std::size_t>(count));
  }
  return file.close() ? 0 : errno;
}

/// Runs `attempt`, and on ENOENT or ESTALE creates `directory` and retries. That can happen more
/// than once, since eviction removes empty directories at any time.
template <class Attempt>
int with_directory(const std::string& directory, const Attempt& attempt) {
  int error = attempt();
  for (int tries = 1; (error == ENOENT || error == ESTALE) && tries < kTries; ++tries) {
    make_directories(directory);
    error = attempt();
  }
  return error;
}

}  // namespace

bool Descriptor::close() { return fd_ < 0 || ::close(std::exchange(fd_, -1)) == 0; }

std::string read_file(const std::string& path, std::size_t limit) {
  Bytes bytes;
  if (const int error = read_with_retries(path, limit, bytes)) {
    throw os_error("read", path, error);
  }
  return std::move(bytes.text);
}

std::optional<std::string> try_read_file(const std::string& path, std::size_t limit) {
  Bytes bytes;
  const int error = read_with_retries(path, limit, bytes);
  return error == 0 ? std::optional(std::move(bytes.text)) : std::nullopt;
}

Digest hash_file(const std::string& path) {
  Hasher hasher;
  if (const int error = read_with_retries(path, SIZE_MAX, hasher)) {
    throw os_error("read", path, error);
  }
  return hasher.digest();
}

void write_file(const std::string& path, std::string_view bytes, bool executable) {
  if (const int error =
          with_directory(path::parent(path), [&] { return write_once(path, bytes, executable); })) {
    throw os_error("write", path, error);
  }
}

void replace_file(const std::string& path, std::string_view bytes, const std::string& staging,
                  bool executable) {
  const std::string temporary = path::join(staging, temporary_name(kTemporaryFile));
  int error = 0;
  try {
    error = with_directory(staging, [&] { return write_once(temporary, bytes, executable); });
    if (error == 0) {
      error = with_directory(path::parent(path), [&] {
        return rename(temporary.c_str(), path.c_str()) == 0 ? 0 : errno;
      });
    }
  } catch (const Error& failure) {
    error = failure.code();
  }
  if (error != 0) {
    unlink(temporary.c_str());
    throw os_error("write", path, error);
  }
}

Strings list_directory(const std::string& path) {
  Strings names;
  if (DIR* directory = opendir(path.c_str())) {
    while (const dirent* entry = readdir(directory)) {
      if (!is_one_of(entry->d_name, {".", ".."})) {
        names.emplace_back(entry->d_name);
      }
    }
    closedir(directory);
  }
  std::ranges::sort(names);
  return names;
}

void make_directories(const std::string& path) {
  for (int tries = 0; mkdir(path.c_str(), 0777) != 0 && errno != EEXIST; ++tries) {
    if (errno != ENOENT || tries == kTries || path::parent(path) == path) {
      throw os_error("create the directory", path);
    }
    make_directories(path::parent(path));
  }
}

void remove_tree(const std::string& path) {
  std::error_code ignored;
  std::filesystem::remove_all(path, ignored);
}

bool can_write_in(const std::string& directory) {
  if (access((directory + "/.").c_str(), W_OK | X_OK) == 0) {
    return true;
  }
  return errno == ENOENT && path::parent(directory) != directory &&
         can_write_in(path::parent(directory));
}

std::string real_path(const std::string& path) {
  std::array<char, PATH_MAX> buffer;
  return realpath(path.c_str(), buffer.data()) == nullptr ? path : buffer.data();
}

}  // namespace kjit::inline util
