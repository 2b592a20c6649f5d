#include "util/lock.hpp"

#include <fcntl.h>
#include <poll.h>

#include "util/log.hpp"
#include "util/path.hpp"
#include "util/process.hpp"
#include "util/signals.hpp"

namespace kjit::inline util {
namespace {

struct flock range_of(const Digest& name) {
  const auto start = static_cast<off_t>(name.low >> 2);
  return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = start, .l_len = 1};
}

}  // namespace

Locks::Locks(const std::string& path) {
  const auto open_file = [&] {
    return Descriptor(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  };
  file_ = open_file();
  if (!file_ && errno == ENOENT && can_write_in(path::parent(path))) {
    make_directories(path::parent(path));
    file_ = open_file();
  }
}

bool Locks::try_take(const Digest& name) {
  auto range = range_of(name);
  return fcntl(file_.get(), F_OFD_SETLK, &range) == 0 || (errno != EAGAIN && errno != EACCES);
}

void Locks::take(const Digest& name, std::string_view what) {
  const Stopwatch clock;
  for (double next_message = 1; !try_take(name); poll(nullptr, 0, 2)) {
    if (clock.seconds() > next_message) {
      stop_if_interrupted();
      log::info("waiting for {}, which another kjit is using", what);
      next_message += 5;
    }
  }
}

bool Locks::is_taken(const Digest& name) const {
  auto range = range_of(name);
  // A file system that ignores the call leaves the range as it was, without a holder.
  return fcntl(file_.get(), F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK &&
         range.l_pid != 0;
}

}  // namespace kjit::inline util
