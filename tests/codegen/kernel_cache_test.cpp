#include <doctest/doctest.h>
#include <fmt/core.h>
#include <frit/frit.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <set>
#include <thread>

#include "codegen/cpu/jit/jit.h"
#include "codegen/disk_cache.h"
#include "support/files.h"
#include "support/kernel_counter.h"
#include "support/processes.h"
#include "support/tensors.h"

namespace frit::testing {
namespace {

namespace fs = std::filesystem;
using codegen::DiskCache;

constexpr std::uint64_t megabyte = 1 << 20;

/// Gives an environment variable a value while it lives.
class Setting {
 public:
  Setting(const char* name, const std::string& value) : name_(name) {
    if (const char* old = std::getenv(name)) {
      old_ = old;
    }
    setenv(name, value.c_str(), 1);
  }
  ~Setting() { old_ ? setenv(name_, old_->c_str(), 1) : unsetenv(name_); }
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;

 private:
  const char* name_;
  std::optional<std::string> old_;
};

std::vector<fs::path> files_in(const fs::path& folder) {
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (!entry.is_directory()) {
      files.push_back(entry.path());
    }
  }
  return files;
}

/// Whatever is generated is stored, and storing an entry makes a new file even if there was one.
std::set<ino_t> file_numbers_in(const fs::path& folder) {
  std::set<ino_t> numbers;
  for (const fs::path& file : files_in(folder)) {
    struct stat status = {};
    REQUIRE(stat(file.c_str(), &status) == 0);
    numbers.insert(status.st_ino);
  }
  return numbers;
}

void overwrite(const fs::path& path, const std::string& contents) {
  std::ofstream(path, std::ios::binary) << contents;
}

std::string bytes_for(int key) {
  return std::string(20'000 + key, static_cast<char>('a' + key % 26));
}

/// Each factor makes a kernel of its own.
bool scales_rightly(int factor) {
  const auto scale = compile([factor](const Tensor& x) { return x * factor; });
  return scale(tensor({2.0F})).item() == 2 * factor;
}

TEST_CASE("the disk cache gives back what was stored under the key, and only to its owner") {
  const ScratchFolder folder;
  const DiskCache cache(folder / "new/cache", megabyte);
  CHECK(!cache.load("key"));
  const std::string bytes("a\0b\n", 4);
  cache.store("key", bytes);
  CHECK(cache.load("key") == bytes);
  CHECK(!cache.load("key\na"));
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder.path())) {
    CHECK((entry.status().permissions() & ~fs::perms::owner_all) == fs::perms::none);
  }
}

TEST_CASE("a damaged or foreign entry is a miss, and is replaced") {
  const ScratchFolder folder;
  const DiskCache cache(folder.path(), megabyte);
  cache.store("other", "wrong");
  const fs::path other = files_in(folder.path()).at(0);
  const std::string foreign = contents_of(other);
  fs::remove(other);
  cache.store("key", "right");
  const fs::path path = files_in(folder.path()).at(0);
  const std::string whole = contents_of(path);

  SUBCASE("any byte changed, and any truncation") {
    for (std::size_t place = 0; place < whole.size(); ++place) {
      std::string damaged = whole;
      damaged[place] ^= 1;
      overwrite(path, damaged);
      CHECK(!cache.load("key"));
      overwrite(path, whole.substr(0, place));
      CHECK(!cache.load("key"));
    }
  }
  SUBCASE("bytes added") {
    overwrite(path, whole + 'x');
  }
  SUBCASE("another key's entry") {
    overwrite(path, foreign);
  }
  SUBCASE("huge") {
    fs::resize_file(path, 4096 * megabyte);
  }
  SUBCASE("writable by others") {
    fs::permissions(path, fs::perms::others_write, fs::perm_options::add);
  }
  SUBCASE("a link") {
    fs::rename(path, folder / "elsewhere");
    fs::create_symlink(folder / "elsewhere", path);
  }
  SUBCASE("a pipe") {
    fs::remove(path);
    REQUIRE(mkfifo(path.c_str(), S_IRWXU) == 0);
  }
  if (geteuid() == 0) {
    SUBCASE("another user's") {
      REQUIRE(chown(path.c_str(), 1, 1) == 0);
    }
  }
  CHECK(!cache.load("key"));
  cache.store("key", "right");
  CHECK(cache.load("key") == "right");
}

TEST_CASE("the disk cache keeps to its size, and drops only its own files, oldest first") {
  const ScratchFolder folder;
  const DiskCache cache(folder.path(), 4 * megabyte);
  cache.store("first", "");
  const fs::path first = files_in(folder.path()).at(0);
  const fs::path notes = first.parent_path() / "notes.txt";
  const fs::path abandoned = first.string() + ".a1B2c3";
  overwrite(notes, "");
  overwrite(abandoned, "torn");
  for (const fs::path& old : {first, notes, abandoned}) {
    fs::last_write_time(old, fs::last_write_time(old) - std::chrono::hours(1));
  }
  for (int key = 0; key < 1500; ++key) {
    cache.store(std::to_string(key), bytes_for(key));
  }
  cache.store("too large", std::string(4 * megabyte, 'x'));
  std::uint64_t total = 0;
  for (const fs::path& file : files_in(folder.path())) {
    total += fs::file_size(file);
  }
  CHECK(total <= 4 * megabyte);
  CHECK(total >= 2 * megabyte);
  CHECK(!fs::exists(first));
  CHECK(!fs::exists(abandoned));
  CHECK(fs::exists(notes));
}

TEST_CASE("a cache that cannot be written costs a compile and nothing else") {
  const ScratchFolder folder;
  SUBCASE("its folder cannot be made") {
    const Setting place("FRIT_CACHE_DIR", folder.write("file", "") / "cache");
    CHECK(scales_rightly(3));
  }
  SUBCASE("it has no room") {
    const Setting place("FRIT_CACHE_DIR", folder.path());
    CHECK(status_of(start_child([] {
            const rlimit tiny{64, 64};
            return setrlimit(RLIMIT_FSIZE, &tiny) == 0 && scales_rightly(3);
          })) == 0);
    CHECK(files_in(folder.path()).empty());
  }
}

TEST_CASE("the environment places the cache, or turns it off") {
  const ScratchFolder folder;
  const Setting unplaced("FRIT_CACHE_DIR", "");
  const Setting home("HOME", folder / "home");
  const Setting caches("XDG_CACHE_HOME", folder / "caches");
  {
    const Setting off("FRIT_CACHE_MB", "0");
    CHECK(scales_rightly(3));
    CHECK(fs::is_empty(folder.path()));
  }
  CHECK(scales_rightly(3));
  CHECK(files_in(folder / "caches/frit").size() == 1);
  const Setting relative("XDG_CACHE_HOME", "caches");
  CHECK(scales_rightly(3));
  CHECK(files_in(folder / "home/.cache/frit").size() == 1);
  for (const char* size : {"-1", "1G", "99999999999"}) {
    const Setting bad("FRIT_CACHE_MB", size);
    CHECK_THROWS_WITH_AS(scales_rightly(3), doctest::Contains("FRIT_CACHE_MB"), Error);
  }
}

TEST_CASE("a kernel is generated once while anything holds it") {
  const Setting off("FRIT_CACHE_MB", "0");
  const auto function = [](const Tensor& x) { return x * 1234.5; };
  const Tensor x = ones({8});
  const KernelCounter kernels;
  {
    std::vector<Compiled<Tensor(Tensor)>> copies(4);
    std::vector<std::jthread> threads;
    threads.reserve(copies.size());
    for (auto& copy : copies) {
      threads.emplace_back([&] {
        const KernelCounter::Scope scope(kernels);
        (copy = compile(function)).prepare(x);
      });
    }
    threads.clear();
    copies.erase(copies.begin(), copies.end() - 1);
    check_same(copies[0](x), function(x));
    CHECK(kernels.count() == 1);
  }
  compile(function).prepare(x);
  CHECK(kernels.count() == 2);
}

TEST_CASE("kernels that differ only in the range of a symbol are kept apart") {
  const auto of_size = compile([](const Tensor& x) { return ones({8}) * (x.size(0) / 3); },
                               {.dynamic_axes = {{0, {0}}}});
  const auto of_integer =
      compile([](const Size& count) { return ones({8}) * (count / 3); }, {.dynamic = true});
  check_same(of_size(ones({7})), full({8}, 2.0));
  check_same(of_integer(7), full({8}, 2.0));
  check_same(of_integer(-7), full({8}, -2.0));
}

TEST_CASE("the steps of an unrolled loop share their kernels") {
  const Setting off("FRIT_CACHE_MB", "0");
  const auto recurrence = [](const Tensor& sequence, const Tensor& weight) {
    std::vector<Tensor> states{select(sequence, 0, 0)};
    for (int step = 1; step < 30; ++step) {
      const Tensor item = select(flip(sequence, 2), 0, step);
      states.push_back(softmax(transpose(states.back(), 0, 1) * weight + item, 1));
    }
    return stack(states);
  };
  const KernelCounter kernels;
  check_report(compare(compile(recurrence), randn({30, 19, 19}), randn({19, 19})));
  CHECK(kernels.count() < 12);
}

TEST_CASE("eight processes share a cache while some are killed as they write") {
  const ScratchFolder folder;
  const DiskCache cache(folder.path(), 4 * megabyte);
  const Setting place("FRIT_CACHE_DIR", folder.path());
  const auto churn = [&](int first) {
    for (int key = first; key < first + 200; ++key) {
      const std::string name = std::to_string(key % 50);
      cache.store(name, bytes_for(key % 50));
      if (cache.load(name).value_or(bytes_for(key % 50)) != bytes_for(key % 50)) {
        return false;
      }
    }
    return true;
  };
  std::vector<pid_t> doomed;
  std::vector<pid_t> survivors;
  for (int number = 0; number < 4; ++number) {
    doomed.push_back(start_child([&] {
      while (churn(number)) {
      }
      return false;
    }));
    survivors.push_back(start_child([&] {
      return scales_rightly(5) && churn(number) && scales_rightly(6) && scales_rightly(5);
    }));
  }
  for (int number = 0; number < 4; ++number) {
    CHECK(status_of(survivors[number]) == 0);
    kill(doomed[number], SIGKILL);
    CHECK(WTERMSIG(status_of(doomed[number])) == SIGKILL);
  }
  CHECK(churn(0));
  CHECK(scales_rightly(5));
}

TEST_CASE("a child that is forked while another thread compiles can compile") {
  const Setting off("FRIT_CACHE_MB", "0");
  REQUIRE(scales_rightly(7));
  const std::jthread busy([](const std::stop_token& token) {
    while (!token.stop_requested()) {
      scales_rightly(7);
    }
  });
  for (int child = 0; child < 10; ++child) {
    CHECK(status_of(start_child([] { return scales_rightly(7); })) == 0);
  }
}

/// This process may hold microkernels from other tests, so the model runs in fresh ones.
TEST_CASE("model in a fresh process" * doctest::skip()) {
  const Setting place("FRIT_CACHE_DIR", std::getenv("FRIT_TEST_CACHE"));
  const std::set<ino_t> before = file_numbers_in(std::getenv("FRIT_TEST_CACHE"));
  const bool is_first = before.empty();
  const auto model = compile([](const Tensor& x, const Tensor& weight) {
    const Tensor heads = reshape(gelu(matmul(layer_norm(x, {32}), weight)), {1, 2, 20, 16});
    return softmax(scaled_dot_product_attention(heads, heads, heads), -1);
  });
  CHECK(compare(model, randn({20, 32}), randn({32, 32}) / 4).ok());
  CHECK((file_numbers_in(std::getenv("FRIT_TEST_CACHE")) != before) == is_first);
}

TEST_CASE("a second process starts a model without LLVM's code generator") {
  const ScratchFolder folder;
  const Setting place("FRIT_TEST_CACHE", folder.path());
  for (int process = 0; process < 2; ++process) {
    CHECK(status_of(start_child([] {
            execl("/proc/self/exe", "test_codegen", "--no-skip", "--minimal",
                  "--test-case=model in a fresh process", nullptr);
            return false;
          })) == 0);
    CHECK(files_in(folder.path()).size() >= 3);
  }
}

}  // namespace
}  // namespace frit::testing
