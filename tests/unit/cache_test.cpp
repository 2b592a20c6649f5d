#include <poll.h>

#include <filesystem>

#include "cache/local/upkeep.hpp"
#include "compiler/deps/recorder.hpp"
#include "support.hpp"
#include "util/record.hpp"

namespace kjit {
namespace {

/// A source that includes one header, with an empty include directory searched before the header's.
struct Checkout {
  Checkout() {
    dir.write("src/a.c", "#include <h.h>\n#if __has_include(\"maybe.h\")\n#endif\n");
    dir.write("second/h.h", "int h;\n");
    make_directories(dir / "first");
  }

  /// As at the start of a compile, after all that was written so far.
  [[nodiscard]] compiler::Recorder start() const {
    dir.write("clock");
    while (is_as_new_as(stamp_of_entry(dir / "clock")->changed_ns, file_clock_ns())) {
      poll(nullptr, 0, 1);
    }
    return {paths, {}, {}, file_clock_ns()};
  }

  [[nodiscard]] cache::Dependencies record() const {
    compiler::Recorder recorder = start();
    recorder.add_includes(reads, {});
    return recorder.deps();
  }

  [[nodiscard]] std::string difference(const cache::Dependencies& deps) const {
    Disk disk;
    return cache::Checker(disk, nullptr).difference({deps, {}}, {paths});
  }

  TestDirectory dir;
  PathMap paths{{{"src", dir / "src"}, {"inc1", dir / "first"}, {"inc2", dir / "second"}}};
  compiler::Reads reads{{"src/a.c", "inc2/h.h"}, {}, {{{"inc1", "inc2"}, 0}}, {}};
};

Entry entry_named(const std::string& name) {
  Entry entry;
  entry.key.add("name", name);
  entry.names = {name};
  return entry;
}

/// Enough dependencies to be stored as a shared list. They hold in any Checkout.
cache::Dependencies absent_headers() {
  cache::Dependencies deps;
  for (int i = 0; i < 30; ++i) {
    deps.push_back({Dependency::Is::absent, fmt::format("inc1/{}.h", i), {}});
  }
  return deps;
}

struct Cache : Checkout {
  [[nodiscard]] cache::Stored put(const Entry& entry, const cache::Dependencies& deps,
                                  std::string_view payload) const {
    Disk disk;
    return cache::Store({cache, {}, cache, {}}, disk).put(entry, deps, payload);
  }

  /// An entry that was last used some hours ago.
  [[nodiscard]] std::string put_aged(const std::string& name, int hours) const {
    std::string file = put(entry_named(name), absent_headers(), name).path;
    std::filesystem::last_write_time(
        file, std::filesystem::last_write_time(file) - std::chrono::hours(hours));
    return file;
  }

  /// As another process would find it.
  [[nodiscard]] std::string fetch(const Key& key, const cache::CachePlaces& places) const {
    Disk disk;
    const auto found = cache::Store(places, disk).fetch(key.digest(), {paths});
    return found ? found->second : "miss";
  }
  [[nodiscard]] std::string fetch(const std::string& name) const {
    return fetch(entry_named(name).key, {cache, {}, cache, {}});
  }

  std::string cache = dir / "cache";
};

TEST_CASE_METHOD(Checkout, "Recorded inputs hold elsewhere, and beside other files", "[cache]") {
  const Checkout other;
  other.dir.write("first/unrelated.h");
  CHECK(other.difference(record()).empty());
}

TEST_CASE_METHOD(Checkout, "A change to what was read or looked for is named", "[cache]") {
  const cache::Dependencies deps = record();
  SECTION("an edit") {
    dir.write("second/h.h", "int g;\n");
    CHECK(difference(deps) == dir / "second/h.h changed");
  }
  SECTION("a removal") {
    remove_tree(dir / "second/h.h");
    CHECK(difference(deps) == dir / "second/h.h is gone");
  }
  SECTION("a header that shadows the one that was read") {
    dir.write("first/h.h");
    CHECK(difference(deps) == dir / "first/h.h appeared");
  }
  SECTION("a header that was only probed for") {
    dir.write("src/maybe.h");
    CHECK(difference(deps) == dir / "src/maybe.h appeared");
  }
}

TEST_CASE_METHOD(Checkout, "A header that a macro names can be shadowed too", "[cache]") {
  dir.write("src/a.c", "#include HEADER\n");
  const cache::Dependencies deps = record();
  dir.write("first/h.h");
  CHECK(difference(deps) == dir / "first/h.h appeared");
}

TEST_CASE_METHOD(Checkout, "A change during the compile is noticed", "[cache]") {
  compiler::Recorder recorder = start();
  Strings expected;
  SECTION("not that of an unrelated file") { dir.write("src/notes.txt"); }
  SECTION("an edit, even one that was undone") {
    dir.write("second/h.h", "int g;\n");
    dir.write("second/h.h", "int h;\n");
    expected = {dir / "second/h.h"};
  }
  SECTION("a removal") {
    remove_tree(dir / "second/h.h");
    expected = {dir / "second/h.h"};
  }
  SECTION("a header that came too late to shadow") {
    dir.write("first/h.h");
    expected = {dir / "first/h.h"};
  }
  recorder.add_includes(reads, {});
  Strings changed;
  for (const auto& note_too_new : recorder.changed()) {
    changed.push_back(note_too_new.first);
  }
  CHECK(changed == expected);
}

TEST_CASE_METHOD(Checkout, "Files from a clock that is ahead pass on the second try", "[cache]") {
  const std::int64_t long_ago = stamp_of_entry(dir / "src/a.c")->changed_ns;
  compiler::Recorder first(paths, {}, {}, long_ago);
  first.add_includes(reads, {});
  CHECK(first.changed().contains(dir / "src/a.c"));
  compiler::Recorder second(paths, {}, first.too_new(), long_ago);
  second.add_includes(reads, {});
  CHECK(second.changed().empty());
}

TEST_CASE_METHOD(Cache, "One key keeps an entry for each state of its inputs", "[cache]") {
  const std::string old_file = put(entry_named("k"), record(), "old").path;
  dir.write("second/h.h", "int g;\n");
  CHECK(fetch("k") == "miss");
  CHECK(put(entry_named("k"), record(), "new").path != old_file);
  CHECK(fetch("k") == "new");
  dir.write("second/h.h", "int h;\n");
  CHECK(fetch("k") == "old");
  CHECK(fetch("other") == "miss");
}

TEST_CASE_METHOD(Cache, "Damage is a miss, and storing again mends it", "[cache]") {
  const cache::Stored stored = put(entry_named("k"), absent_headers(), "payload");
  const std::string list =
      cache::store_root(cache) + "/inputs/" + stored.entry.inputs.shared.at(0).hex();
  for (const auto& file : {stored.path, list}) {
    const std::string bytes = read_file(file);
    for (const auto& damaged : {std::string(), bytes.substr(0, bytes.size() / 2),
                                bytes.substr(0, bytes.size() - 1) + "?"}) {
      write_file(file, damaged);
      CHECK(fetch("k") == "miss");
      CHECK(put(entry_named("k"), absent_headers(), "payload").path == stored.path);
      CHECK(fetch("k") == "payload");
    }
  }
}

TEST_CASE_METHOD(Cache, "A layer is read, and left alone even where damaged", "[cache]") {
  const cache::Stored stored = put(entry_named("k"), absent_headers(), "payload");
  const cache::CachePlaces layered{dir / "upper", {cache}, dir / "upper", {}};
  CHECK(fetch(stored.entry.key, layered) == "payload");
  write_file(stored.path, read_file(stored.path) + "?");
  CHECK(fetch(stored.entry.key, layered) == "miss");
  CHECK(stamp_of_entry(stored.path));
}

TEST_CASE_METHOD(Cache, "A sweep takes what it is asked for", "[cache]") {
  const Strings files{put_aged("a", 30), put_aged("b", 20), put_aged("c", 10)};
  const auto left_by = [&](const cache::Sweep& what) {
    cache::sweep(cache, what);
    return join({fetch("a"), fetch("b"), fetch("c")}, " ");
  };
  const cache::Size one_file_less{UINT64_MAX, cache::measure(cache).files - 1};
  SECTION("by name") { CHECK(left_by({{"[bx]"}}) == "a miss c"); }
  SECTION("by age") { CHECK(left_by({{}, 15 * 3600}) == "miss miss c"); }
  SECTION("by bytes") {
    CHECK(left_by({{}, {}, {cache::measure(cache).bytes - 1, UINT64_MAX}}) == "miss b c");
  }
  SECTION("by count, where a hit is a use") {
    CHECK(fetch("a") == "a");
    CHECK(left_by({{}, {}, one_file_less}) == "a miss c");
  }
  SECTION("but for what is spared") {
    CHECK(left_by({{}, {}, {0, 0}, {files[0]}}) == "a miss miss");
  }
}

TEST_CASE_METHOD(Cache, "Clearing removes all that kjit wrote and nothing else", "[cache]") {
  const Strings foreign{cache + "/notes", cache::store_root(cache) + "/inputs/notes",
                        path::parent(put_aged("a", 0)) + "/notes"};
  for (const auto& file : foreign) {
    write_file(file, "mine");
  }
  const cache::Size before = cache::measure(cache);
  const cache::Size freed = cache::sweep(cache, {});
  CHECK(freed.files == 2);
  CHECK(freed.bytes == before.bytes);
  for (const auto& file : foreign) {
    CHECK(try_read_file(file) == "mine");
  }
}

TEST_CASE("The cache is where the flag says, or else the variables in turn", "[cache]") {
  const TestDirectory dir;
  Variables variables{{"TMPDIR", dir.path()}};
  CHECK(path::parent(cache::choose_cache("", {}, Environment(variables)).writable) == dir.path());
  for (const auto& [name, below] :
       {std::pair{"HOME", "/.cache/kjit"}, {"XDG_CACHE_HOME", "/kjit"}, {"KJIT_CACHE_DIR", ""}}) {
    variables[name] = dir / name;
    CHECK(cache::choose_cache("", {}, Environment(variables)).writable == dir / name + below);
  }
  CHECK(cache::choose_cache(dir / "flag", {}, Environment(variables)).writable == dir / "flag");
}

TEST_CASE_METHOD(Cache, "An entry and its list of inputs keep their format", "[cache][golden]") {
  const binary::Kernel kernel{"k<1>", "_Z1kILi1EEvv", "sm_90a", 168, 8, 1024};
  Entry entry = entry_named("k");
  entry.key.add("flags", "-O3");
  entry.log = "src/a.c:1: warning: \xff\n";
  entry.contents = {sha256("payload"), 7, {kernel}, "2.34", {"libc.so.6"}};
  entry.groups = {{0, 200}, {1}};
  cache::Dependencies deps = absent_headers();
  deps.push_back({Dependency::Is::directory, "inc1", {}});
  deps.push_back({Dependency::Is::file, "inc2/h.h", {}});
  deps.push_back({Dependency::Is::listing, "inc2", hash_value(Strings{"h.h"})});
  deps.push_back({Dependency::Is::content, "src/a.c", hash(read_file(dir / "src/a.c"))});
  const cache::Stored stored = put(entry, deps, "payload");
  const std::string list =
      cache::store_root(cache) + "/inputs/" + stored.entry.inputs.shared.at(0).hex();
  const std::string entry_name = fmt::format("entry-v{}.bin", record::kVersion);
  const std::string list_name = fmt::format("inputs-v{}.bin", record::kVersion);

  SECTION("they are written byte for byte, under the same names") {
    check_golden(entry_name, read_file(stored.path));
    check_golden(list_name, read_file(list));
    check_golden(fmt::format("paths-v{}.txt", record::kVersion),
                 replace_all(stored.path + "\n" + list + "\n", cache + "/", ""));
  }
  SECTION("they are read back whole") {
    write_file(stored.path, read_file(golden_path(entry_name)));
    write_file(list, read_file(golden_path(list_name)));
    CHECK(wire::encode(cache::read_entry(stored.path).value()) == wire::encode(stored.entry));
    CHECK(record::decode<cache::Dependencies>(read_file(list), list) ==
          cache::Dependencies(deps.begin(), deps.end() - 1));
    CHECK(fetch(entry.key, {cache, {}, cache, {}}) == "payload");
  }
  SECTION("a newer one is called newer") {
    for (const auto& file : {list, stored.path}) {
      write_file(file, record::wrap("unknown", record::kVersion + 1));
      CHECK_THAT(refusal([&] { std::ignore = fetch(entry.key, {cache, {}, cache, {}}); }),
                 ContainsSubstring(file) && ContainsSubstring("newer"));
    }
  }
}

}  // namespace
}  // namespace kjit
