#include "runtime/aot/weights.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <atomic>

#include "ir/base/fail.h"
#include "runtime/core/allocator.h"
#include "runtime/core/rounding.h"
#include "runtime/core/threads.h"
#include "runtime/io/array_file.h"

namespace frit::runtime::aot {
namespace {

constexpr std::int64_t checksum_bytes = 8;
/// The checksum is the sum of the hashes of such blocks, so that threads can share the work.
constexpr std::int64_t block_bytes = 1 << 20;

std::uint64_t hash_of_block(const void* start, std::int64_t bytes, std::int64_t number) {
  return XXH3_64bits_withSeed(start, bytes, number);
}

std::uint64_t checksum_of(const std::byte* start, std::int64_t bytes, int threads) {
  std::atomic<std::uint64_t> sum = 0;
  const auto add_blocks = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
    for (std::int64_t block = begin; block < end; ++block) {
      const std::int64_t first = block * block_bytes;
      sum += hash_of_block(start + first, std::min(block_bytes, bytes - first), block);
    }
  };
  parallel_for(ceil_div(bytes, block_bytes), block_bytes / 4, threads, add_blocks);
  return sum;
}

std::shared_ptr<std::byte> map_checked(const InputFile& file, WeightFileId wanted, bool is_trusted,
                                       int threads) {
  if (file.read(0, std::min(file.size(), std::ssize(weights_signature))) != weights_signature) {
    fail(Error::Kind::format, "this is not a file of weights that `frit build` wrote");
  }
  if (file.size() != wanted.bytes) {
    fail(Error::Kind::format,
         "this file has {} bytes, but the program's weights have {}; it is incomplete, or belongs "
         "to another build",
         file.size(), wanted.bytes);
  }
  const std::int64_t summed = file.size() - checksum_bytes;
  if (from_little_endian(file.read(summed, checksum_bytes)) != wanted.checksum) {
    fail(Error::Kind::format,
         "these weights belong to another build than the program, or are damaged");
  }
  std::shared_ptr<std::byte> memory = file.map();
  if (!is_trusted && checksum_of(memory.get(), summed, threads) != wanted.checksum) {
    fail(Error::Kind::format, "these weights are damaged: their checksum is wrong");
  }
  return memory;
}

}  // namespace

WeightWriter::WeightWriter(const std::filesystem::path& path) : path_(path) {
  with_path(path, [&] { file_ = std::make_unique<OutputFile>(path); });
  append(std::as_bytes(std::span(weights_signature)));
}

std::int64_t WeightWriter::add(std::span<const std::byte> bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  const auto [known, is_new] =
      starts_.try_emplace({hash.low64, hash.high64}, written_.bytes + std::ssize(block_));
  if (is_new) {
    append(bytes);
  }
  return known->second;
}

void WeightWriter::append(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const auto part = bytes.first(std::min(bytes.size(), block_bytes - block_.size()));
    block_.append(reinterpret_cast<const char*>(part.data()), part.size());
    block_.append(-block_.size() % allocation_alignment, '\0');
    bytes = bytes.subspan(part.size());
    if (block_.size() == block_bytes) {
      flush();
    }
  }
}

void WeightWriter::flush() {
  written_.checksum +=
      hash_of_block(block_.data(), std::ssize(block_), written_.bytes / block_bytes);
  written_.bytes += std::ssize(block_);
  with_path(path_, [&] { file_->write(block_); });
  block_.clear();
}

WeightFileId WeightWriter::finish() {
  if (!block_.empty()) {
    flush();
  }
  with_path(path_, [&] { file_->write(to_little_endian(written_.checksum, checksum_bytes)); });
  return {written_.bytes + checksum_bytes, written_.checksum};
}

void WeightWriter::commit() {
  with_path(path_, [&] { file_->commit(); });
}

std::shared_ptr<std::byte> map_weights(const std::filesystem::path& path, WeightFileId wanted,
                                       bool is_trusted, int threads) {
  std::shared_ptr<std::byte> memory;
  with_path(path, [&] { memory = map_checked(InputFile(path), wanted, is_trusted, threads); });
  return memory;
}

}  // namespace frit::runtime::aot
