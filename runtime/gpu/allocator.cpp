#include "runtime/gpu/allocator.h"

#include <algorithm>
#include <bit>
#include <cstdint>

namespace frit::runtime::gpu {
namespace {

constexpr std::size_t least_block_bytes = 512;
constexpr std::size_t always_cached_bytes = std::size_t{1} << 30;

/// There are eight sizes to each power of two, so that near sizes share blocks.
std::size_t block_size(std::size_t bytes) {
  const std::size_t step = std::max(std::bit_floor(bytes) / 8, least_block_bytes);
  return std::max((bytes + step - 1) / step, std::size_t{1}) * step;
}

}  // namespace

void Allocator::Returner::operator()(std::byte* /*data*/) {
  const std::lock_guard lock(allocator->mutex_);
  allocator->live_bytes_ -= block.bytes;
  allocator->cached_bytes_ += block.bytes;
  if (block.is_exported) {
    allocator->exported_.push_back(std::move(block));
    return;
  }
  // The newest goes first, so that a loop meets the same addresses and its graphs can be replayed.
  const std::pair key(block.home, block.bytes);
  allocator->reusable_.emplace_hint(allocator->reusable_.lower_bound(key), key, std::move(block));
}

std::shared_ptr<std::byte> Allocator::allocate(std::size_t bytes, Stream stream) {
  if (bytes > SIZE_MAX / 2) {
    return nullptr;
  }
  const bool is_exact = driver_.properties().checks_bounds;
  const std::size_t size = is_exact ? std::max<std::size_t>(bytes, 1) : block_size(bytes);
  if (is_exact && cached_bytes() != 0) {
    release_cached();
  }
  Block block = take_cached(size, stream);
  if (block.data == nullptr) {
    block = {caches_too_much() ? nullptr : driver_.allocate(size), size, stream};
  }
  if (block.data == nullptr) {
    release_cached();
    block.data = driver_.allocate(size);
  }
  if (block.data == nullptr) {
    return nullptr;
  }
  {
    const std::lock_guard lock(mutex_);
    live_bytes_ += size;
    peak_bytes_ = std::max(peak_bytes_, live_bytes_);
  }
  std::byte* const data = block.data;
  return {data, Returner{this, std::move(block)}};
}

Allocator::Block Allocator::take_cached(std::size_t bytes, Stream stream) {
  const std::lock_guard lock(mutex_);
  const std::pair key(stream, bytes);
  const auto found = reusable_.lower_bound(key);
  if (found == reusable_.end() || found->first != key) {
    return {};
  }
  for (std::vector<Use>& uses = found->second.uses; !uses.empty(); uses.pop_back()) {
    driver_.wait(stream, *uses.back().event);
    forget(uses.back());
  }
  cached_bytes_ -= bytes;
  return std::move(reusable_.extract(found).mapped());
}

bool Allocator::caches_too_much() const {
  const std::lock_guard lock(mutex_);
  return cached_bytes_ > std::max(always_cached_bytes, 2 * peak_bytes_);
}

void Allocator::forget(Use& use) {
  if (use.event.use_count() == 1) {
    driver_.destroy_event(*use.event);
  }
  use.event = nullptr;
}

// The event is recorded now, and not when the block is freed, because the stream may be gone then.
void Allocator::note_use(std::span<const Array* const> arrays, Stream stream) {
  std::unique_lock lock(mutex_, std::defer_lock);
  std::shared_ptr<Event> event;
  for (const Array* array : arrays) {
    auto* const returner = std::get_deleter<Returner>(array->owner);
    if (returner == nullptr || returner->allocator != this || returner->block.home == stream) {
      continue;
    }
    if (event == nullptr) {
      lock.lock();
      event = std::make_shared<Event>(driver_.record_event(stream));
    }
    std::vector<Use>& uses = returner->block.uses;
    const auto earlier = std::ranges::find(uses, stream, &Use::stream);
    if (earlier == uses.end()) {
      uses.push_back({stream, event});
    } else {
      forget(*earlier);
      earlier->event = event;
    }
  }
}

void Allocator::note_export(const Array& array) {
  if (auto* const returner = std::get_deleter<Returner>(array.owner)) {
    const std::lock_guard lock(returner->allocator->mutex_);
    returner->block.is_exported = true;
  }
}

void Allocator::release_cached() {
  // Taken before the wait, since blocks that are freed during it may have newer work.
  std::vector<Block> blocks;
  {
    const std::lock_guard lock(mutex_);
    blocks.swap(exported_);
    for (auto& [key, block] : reusable_) {
      blocks.push_back(std::move(block));
    }
    reusable_.clear();
    cached_bytes_ = 0;
  }
  wait_for_device_();
  const std::lock_guard lock(mutex_);
  for (Block& block : blocks) {
    std::ranges::for_each(block.uses, [this](Use& use) { forget(use); });
    driver_.release(block.data);
  }
}

std::size_t Allocator::live_bytes() const {
  const std::lock_guard lock(mutex_);
  return live_bytes_;
}

std::size_t Allocator::cached_bytes() const {
  const std::lock_guard lock(mutex_);
  return cached_bytes_;
}

}  // namespace frit::runtime::gpu
