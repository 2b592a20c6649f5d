// Preloaded to give the faults of network file systems to files under the directory SHIM_UNDER.
// SHIM_FAULT is one of:
//
//   enolck        taking a lock fails with ENOLCK
//   no-locks      every lock is granted
//   estale-open   a process's first open of each file for reading fails with ESTALE
//   estale-read   a process's first read of each file fails with ESTALE
//   edquot-write  writes fail with EDQUOT
//   edquot-close  writes are lost, and only fsync and close report EDQUOT
//
// The directory SHIM_MARK is made when a fault is given, so a test can tell that it tested one.

#define _GNU_SOURCE
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))

enum { kSlots = 65521 };
static atomic_bool seen_inodes[kSlots];
static atomic_bool lost_writes[kSlots];

static int fail(int error) {
  errno = error;
  return -1;
}

static bool applies(const char* fault, int fd) {
  const char* chosen = getenv("SHIM_FAULT");
  const char* under = getenv("SHIM_UNDER");
  if (fd < 0 || !chosen || !under || strcmp(chosen, fault) != 0) {
    return false;
  }
  char link[32];
  char path[PATH_MAX] = {0};
  snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  const size_t length = strlen(under);
  return readlink(link, path, sizeof path - 1) > 0 && strncmp(path, under, length) == 0 &&
         path[length] == '/';
}

static bool mark(void) {
  const char* path = getenv("SHIM_MARK");
  if (path) {
    mkdir(path, 0777);
  }
  return true;
}

static bool inject(const char* fault, int fd) { return applies(fault, fd) && mark(); }

static bool inject_once(const char* fault, int fd) {
  struct stat status;
  return applies(fault, fd) && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
         !atomic_exchange(&seen_inodes[status.st_ino % kSlots], true) && mark();
}

static int control(int fd, int command, void* argument) {
  const bool tests = command == F_GETLK || command == F_OFD_GETLK;
  const bool locks = tests || command == F_SETLK || command == F_SETLKW || command == F_OFD_SETLK ||
                     command == F_OFD_SETLKW;
  if (locks && inject("enolck", fd)) {
    return fail(ENOLCK);
  }
  if (locks && inject("no-locks", fd)) {
    if (tests) {
      ((struct flock*)argument)->l_type = F_UNLCK;
    }
    return 0;
  }
  return REAL(fcntl)(fd, command, argument);
}

#define CONTROL(function)                  \
  int function(int fd, int command, ...) { \
    va_list rest;                          \
    va_start(rest, command);               \
    void* argument = va_arg(rest, void*);  \
    va_end(rest);                          \
    return control(fd, command, argument); \
  }
CONTROL(fcntl)
CONTROL(fcntl64)

int flock(int fd, int operation) {
  if (inject("enolck", fd)) {
    return fail(ENOLCK);
  }
  return inject("no-locks", fd) ? 0 : REAL(flock)(fd, operation);
}

static int open_at(int directory, const char* path, int flags, mode_t mode) {
  const int fd = REAL(openat)(directory, path, flags, mode);
  if ((flags & O_ACCMODE) == O_RDONLY && inject_once("estale-open", fd)) {
    close(fd);
    return fail(ESTALE);
  }
  return fd;
}

#define OPEN(function, directory, ...)                                          \
  int function(__VA_ARGS__, int flags, ...) {                                   \
    va_list rest;                                                               \
    va_start(rest, flags);                                                      \
    const bool creates = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE; \
    const mode_t mode = creates ? va_arg(rest, mode_t) : 0;                     \
    va_end(rest);                                                               \
    return open_at(directory, path, flags, mode);                               \
  }
OPEN(open, AT_FDCWD, const char* path)
OPEN(open64, AT_FDCWD, const char* path)
OPEN(openat, directory, int directory, const char* path)
OPEN(openat64, directory, int directory, const char* path)

// What fortified programs call in place of open.
int __open_2(const char* path, int flags) { return open_at(AT_FDCWD, path, flags, 0); }
int __open64_2(const char* path, int flags) { return open_at(AT_FDCWD, path, flags, 0); }

ssize_t __read_chk(int fd, void* data, size_t size, size_t room);

#define READ(function, parameters, arguments)                                        \
  ssize_t function parameters {                                                      \
    return inject_once("estale-read", fd) ? fail(ESTALE) : REAL(function) arguments; \
  }
READ(read, (int fd, void* data, size_t size), (fd, data, size))
READ(pread, (int fd, void* data, size_t size, off_t at), (fd, data, size, at))
READ(pread64, (int fd, void* data, size_t size, off64_t at), (fd, data, size, at))
READ(__read_chk, (int fd, void* data, size_t size, size_t room), (fd, data, size, room))

#define WRITE(function, parameters, arguments) \
  ssize_t function parameters {                \
    if (inject("edquot-write", fd)) {          \
      return fail(EDQUOT);                     \
    }                                          \
    if (inject("edquot-close", fd)) {          \
      lost_writes[fd % kSlots] = true;         \
    }                                          \
    return REAL(function) arguments;           \
  }
WRITE(write, (int fd, const void* data, size_t size), (fd, data, size))
WRITE(pwrite, (int fd, const void* data, size_t size, off_t at), (fd, data, size, at))
WRITE(pwrite64, (int fd, const void* data, size_t size, off64_t at), (fd, data, size, at))
WRITE(writev, (int fd, const struct iovec* parts, int count), (fd, parts, count))
WRITE(sendfile, (int fd, int from, off_t* at, size_t size), (fd, from, at, size))
WRITE(copy_file_range, (int from, off64_t* in, int fd, off64_t* out, size_t size, unsigned flags),
      (from, in, fd, out, size, flags))

static bool lose_writes(int fd) {
  return fd >= 0 && atomic_exchange(&lost_writes[fd % kSlots], false) && ftruncate(fd, 0) == 0;
}

int fsync(int fd) { return lose_writes(fd) ? fail(EDQUOT) : REAL(fsync)(fd); }

int fdatasync(int fd) { return lose_writes(fd) ? fail(EDQUOT) : REAL(fdatasync)(fd); }

int close(int fd) {
  const bool lost = lose_writes(fd);
  const int result = REAL(close)(fd);
  return lost ? fail(EDQUOT) : result;
}
