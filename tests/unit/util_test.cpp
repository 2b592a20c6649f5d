#include <poll.h>

#include <filesystem>

#include "support.hpp"
#include "util/glob.hpp"
#include "util/lock.hpp"
#include "util/machine.hpp"
#include "util/quantity.hpp"
#include "util/record.hpp"

namespace kjit {
namespace {

struct Sample {
  std::string bytes;
  std::int64_t number = 0;
  double real = 0;
  std::map<std::string, Strings> table;
  KJIT_FIELDS(bytes, number, real, table)

  bool operator==(const Sample&) const = default;
};

Sample sample() { return {std::string("a\0\xff", 3), -5, 0.25, {{"k", {"", "v"}}, {"l", {}}}}; }

/// Waits until a change to the file is sure to alter its stamp.
void settle(const std::string& path) {
  while (is_as_new_as(stamp_of_entry(path)->changed_ns, file_clock_ns())) {
    poll(nullptr, 0, 1);
  }
}

TEST_CASE("Splitting drops empty pieces, and joining keeps them", "[util]") {
  CHECK(split(",a;;b,", ",;") == std::vector<std::string_view>{"a", "b"});
  CHECK(join({"", "a", ""}, ",") == ",a,");
  CHECK(replace_all("aaa", "aa", "a") == "aa");
  CHECK(line_after("x\nkey:  value \ny", "key:") == "value");
}

TEST_CASE("Quoted words split back into themselves", "[util]") {
  const Strings words{"plain", "", "a b", "it's", "\"q\"", "$x\\", "line\nbreak"};
  CHECK(split_words(quote_words(words)) == words);
  CHECK(split_words(R"(a\ b "c\"\d" 'e\')") == Strings{"a b", "c\"\\d", "e\\"});
}

TEST_CASE("A suggestion is made only for a near word", "[util]") {
  const Strings keys{"sources", "extra_cflags", "defines"};
  CHECK(suggest("Sorces", keys) == "did you mean 'sources'?");
  CHECK(suggest("cflags", keys) == "did you mean 'extra_cflags'?");
  CHECK(suggest("banana", keys).empty());
}

TEST_CASE("Quantities are read as people write them", "[util]") {
  CHECK(parse_size("1024", "size") == 1024);
  CHECK(parse_size("1.5G", "size") == 1536 * kMiB);
  CHECK(parse_size(" 8 gib ", "size") == 8 * kGiB);
  CHECK(parse_duration("10m", "age") == 600);
  CHECK(parse_duration("1w", "age") == 604800);
  CHECK(format_size(1536) == "1.5 KiB");
  CHECK(format_duration(3725) == "1 h 2 min");
}

TEST_CASE("A bad quantity is refused by the setting's name", "[util]") {
  for (const char* text : {"", "G", "-1", "1e3", "nan", "inf", "3 apples", "99999999999T"}) {
    CAPTURE(text);
    CHECK_THAT(refusal([&] { parse_size(text, "--max-size"); }), ContainsSubstring("--max-size"));
  }
  CHECK_THAT(refusal([] { parse_count("18446744073709551616", "-j"); }), ContainsSubstring("-j"));
}

TEST_CASE("Paths are tidied without folding a step upwards", "[util]") {
  CHECK(path::tidy("/a//./b/../c/") == "/a/b/../c");
  CHECK(path::is_under("/a/b", "/a"));
  CHECK_FALSE(path::is_under("/ab", "/a"));
  CHECK(path::stays_inside("a/..b"));
  for (const char* outside : {"", ".", "/a", "a/../b"}) {
    CHECK_FALSE(path::stays_inside(outside));
  }
  CHECK(path::is_plain(path::plain_name("a b<c>")));
  CHECK(path::plain_name("a b") != path::plain_name("a,b"));
}

TEST_CASE("Hashes match their published values, whole or in pieces", "[util]") {
  CHECK(sha256("abc") == "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  CHECK(hash("").hex() == "99aa06d3014798d86001c324468d497f");
  Hasher hasher;
  hasher.add("a");
  hasher.add("bc");
  CHECK(hasher.digest() == hash("abc"));
  CHECK(Digest::from_hex(hash("abc").hex()) == hash("abc"));
  CHECK(hash_value(Strings{"ab", "c"}) != hash_value(Strings{"a", "bc"}));
}

TEST_CASE("A wire value comes back whole, or not at all", "[util]") {
  const std::string bytes = wire::encode(sample());
  CHECK(wire::decode<Sample>(bytes) == sample());
  CHECK_FALSE(wire::decode<Sample>(bytes + "x"));
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    CHECK_FALSE(wire::decode<Sample>(bytes.substr(0, size)));
  }
  CHECK_FALSE(wire::decode<Strings>(wire::encode(UINT64_MAX)));
}

TEST_CASE("A record shows every cut and every flipped bit", "[util]") {
  const std::string bytes = record::encode(sample());
  CHECK(record::decode<Sample>(bytes + "payload", "f") == sample());
  for (std::size_t bit = 0; bit < bytes.size() * 8; ++bit) {
    std::string damaged = bytes;
    damaged[bit / 8] = static_cast<char>(damaged[bit / 8] ^ (1 << bit % 8));
    CHECK_FALSE(record::unwrap(damaged, "f"));
    CHECK_FALSE(record::unwrap(bytes.substr(0, bit / 8), "f"));
  }
}

TEST_CASE("A Disk keeps its view until it is refreshed", "[util]") {
  const TestDirectory dir;
  dir.write("a", "old");
  Disk disk;
  CHECK(disk.digest(dir / "a") == hash("old"));
  CHECK_FALSE(disk.is_file(dir / "b"));
  dir.write("a", "new");
  dir.write("b");
  CHECK(disk.digest(dir / "a") == hash("old"));
  CHECK_FALSE(disk.is_file(dir / "b"));
  disk.refresh();
  CHECK(disk.digest(dir / "a") == hash("new"));
  CHECK(disk.is_file(dir / "b"));
  CHECK_FALSE(Disk().confirms(disk.observations()));
}

TEST_CASE("Observations hold until something that was seen changes", "[util]") {
  const TestDirectory dir;
  dir.write("a", "old");
  dir.write("listed/x");
  settle(dir / "a");
  Disk first;
  first.digest(dir / "a");
  first.kind(dir / "absent");
  first.list(dir / "listed");
  Disk second;

  SECTION("an unchanged file is not read again") {
    dir.write("unrelated");
    CHECK(second.confirms(first.observations()));
    CHECK(second.files_hashed() == 0);
  }
  SECTION("the same bytes written anew still hold") {
    dir.write("a", "old");
    CHECK(second.confirms(first.observations()));
    CHECK(second.files_hashed() == 1);
  }
  SECTION("an edit shows though it keeps size and modification time") {
    const auto time = std::filesystem::last_write_time(dir / "a");
    dir.write("a", "new");
    std::filesystem::last_write_time(dir / "a", time);
    CHECK_FALSE(second.confirms(first.observations()));
  }
  SECTION("a file appears where there was none") {
    dir.write("absent");
    CHECK_FALSE(second.confirms(first.observations()));
  }
  SECTION("a listed directory gains a file") {
    dir.write("listed/y");
    CHECK_FALSE(second.confirms(first.observations()));
  }
}

TEST_CASE("A glob enters no link, hidden directory or output directory", "[util]") {
  const TestDirectory dir;
  for (const char* name : {"b.cu", "a.cu", "x/y/c.cu", "x/d.h", ".git/e.cu", "out/f.cu"}) {
    dir.write(name);
  }
  dir.write(path::join("out", kOutputMarker));
  std::filesystem::create_directory_symlink(dir.path(), dir / "loop");
  Disk disk;
  CHECK(glob(dir.path(), "**/*.cu", disk) == Strings{dir / "a.cu", dir / "b.cu", dir / "x/y/c.cu"});
  CHECK(glob(dir.path(), "x/*", disk) == Strings{dir / "x/d.h"});
  CHECK(glob(dir.path(), "*.hip", disk).empty());
}

TEST_CASE("A lock excludes only its own name, and ends with its holder", "[util]") {
  const TestDirectory dir;
  Locks other(dir / "locks/keys");
  {
    Locks holder(dir / "locks/keys");
    REQUIRE(holder.try_take(hash("a")));
    CHECK(other.is_taken(hash("a")));
    CHECK_FALSE(other.try_take(hash("a")));
    CHECK(other.try_take(hash("b")));
  }
  CHECK(other.try_take(hash("a")));
}

TEST_CASE("Only temporary files of dead processes are collected", "[util]") {
  const TestDirectory dir;
  const std::string live = temporary_name(kTemporaryFile);
  dir.write(live);
  dir.write(fmt::format("{}{}-2147483647-0", kTemporaryFile, host_id()));
  dir.write("mine");
  collect_abandoned(dir.path(), kTemporaryFile);
  CHECK(list_directory(dir.path()) == Strings{live, "mine"});
}

TEST_CASE("The tightest limits of a control group and its ancestors apply", "[util]") {
  const TestDirectory root;
  Resources expected{3, 2 * kGiB};

  SECTION("v2") {
    root.write("proc/self/cgroup", "0::/pod/job\n");
    root.write("proc/self/mountinfo", "1 0 0:1 / /cg rw shared:4 - cgroup2 cgroup2 rw\n");
    root.write("cg/pod/memory.max", "2147483648\n");
    root.write("cg/pod/cpu.max", "max 100000\n");
    root.write("cg/pod/job/memory.max", "max\n");
    root.write("cg/pod/job/cpu.max", "250000 100000\n");
  }
  SECTION("v1, of which a container mounts its own part") {
    root.write("proc/self/cgroup", "4:memory:/docker/c\n3:cpu,cpuacct:/docker/c\n");
    root.write("proc/self/mountinfo",
               "1 0 0:1 /docker/c /cg/memory rw - cgroup cgroup rw,memory\n"
               "2 0 0:2 /docker/c /cg/cpu rw - cgroup cgroup rw,cpu,cpuacct\n");
    root.write("cg/memory/memory.limit_in_bytes", "2147483648\n");
    root.write("cg/cpu/cpu.cfs_quota_us", "300000\n");
    root.write("cg/cpu/cpu.cfs_period_us", "100000\n");
  }
  SECTION("v1 without limits") {
    root.write("proc/self/cgroup", "3:cpu,memory:/\n");
    root.write("proc/self/mountinfo", "1 0 0:1 / /cg rw - cgroup cgroup rw,cpu,memory\n");
    root.write("cg/memory.limit_in_bytes", "9223372036854771712\n");
    root.write("cg/cpu.cfs_quota_us", "-1\n");
    root.write("cg/cpu.cfs_period_us", "100000\n");
    expected = {64, 256 * kGiB};
  }
  const Resources found = within_cgroup({64, 256 * kGiB}, root.path());
  CHECK(found.cpus == expected.cpus);
  CHECK(found.memory == expected.memory);
}

}  // namespace
}  // namespace kjit
