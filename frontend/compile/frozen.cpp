#include "frontend/compile/frozen.h"

#include <algorithm>
#include <atomic>
#include <functional>
#include <mutex>
#include <shared_mutex>

#include "frontend/compile/fingerprint.h"
#include "runtime/core/write_watch.h"

namespace frit::frontend {

using runtime::Array;

namespace {

std::vector<const Array*> select(std::span<const Array* const> inputs,
                                 std::span<const std::size_t> positions) {
  std::vector<const Array*> arrays;
  arrays.reserve(positions.size());
  for (const std::size_t position : positions) {
    arrays.push_back(inputs[position]);
  }
  return arrays;
}

}  // namespace

class Frozen::Entry {
 public:
  Entry(std::span<const Array* const> inputs, std::span<const std::size_t> frozen,
        std::span<const Recipe> recipes)
      : watch_(select(inputs, frozen)) {
    std::vector<bool> is_ingredient(inputs.size());
    for (const Recipe& recipe : recipes) {
      for (const std::size_t position : recipe.inputs) {
        is_ingredient[position] = true;
      }
    }
    for (const std::size_t position : frozen) {
      const Array& array = *inputs[position];
      // A checksum would copy the weight from the GPU, although calls read it where it lies.
      if (array.device.is_gpu() && !is_ingredient[position]) {
        continue;
      }
      sources_.push_back({position, array.data, array.owner, array.owner != nullptr,
                          SpotCheck(array), checksum(array)});
    }
  }

  [[nodiscard]] bool serves(std::span<const Array* const> inputs) const {
    const auto is_given = [&](const Source& source) {
      const Array& array = *inputs[source.position];
      return array.data == source.data && !source.owner.owner_before(array.owner) &&
             !array.owner.owner_before(source.owner);
    };
    if (is_outdated() || !std::ranges::all_of(sources_, is_given)) {
      return false;
    }
    if (!std::ranges::all_of(sources_, &SpotCheck::passes, &Source::spot_check)) {
      has_failed_check_ = true;
    }
    return !is_outdated();
  }

  [[nodiscard]] std::vector<std::size_t> stale_inputs(std::span<const Array* const> inputs) const {
    std::vector<std::size_t> positions;
    for (const Source& source : sources_) {
      if (checksum(*inputs[source.position]) != source.checksum) {
        positions.push_back(source.position);
      }
    }
    return positions;
  }

  [[nodiscard]] std::vector<Ingredient> ingredients(const Recipe& recipe,
                                                    std::span<const Array* const> inputs) const {
    std::vector<Ingredient> found;
    for (const std::size_t position : recipe.inputs) {
      const Source& source = *std::ranges::lower_bound(sources_, position, {}, &Source::position);
      found.push_back({source.data, inputs[position]->strides, source.checksum});
    }
    return found;
  }

  [[nodiscard]] bool is_useless() const {
    return is_outdated() || std::ranges::any_of(sources_, [](const Source& source) {
             return source.is_owned && source.owner.expired();
           });
  }

  runtime::Results values;

 private:
  struct Source {
    std::size_t position;
    const std::byte* data;
    /// Tells the tensor from a later one at the same address.
    std::weak_ptr<void> owner;
    bool is_owned;
    SpotCheck spot_check;
    std::uint64_t checksum;
  };

  [[nodiscard]] bool is_outdated() const { return has_failed_check_ || watch_.has_seen_write(); }

  std::vector<Source> sources_;
  runtime::WriteWatch watch_;
  mutable std::atomic<bool> has_failed_check_ = false;
};

Frozen::Frozen(Setup setup, std::vector<std::size_t> inputs, std::vector<Recipe> recipes)
    : setup_(std::move(setup)), inputs_(std::move(inputs)), recipes_(std::move(recipes)) {}

std::shared_ptr<const runtime::Results> Frozen::values_for(std::span<const Array* const> inputs,
                                                           std::span<const std::int64_t> symbols,
                                                           int threads) const {
  const auto change_entries = [&](const auto& change) {
    const runtime::ForkDelay delay;
    const std::lock_guard lock(mutex_);
    change();
  };
  if (const auto known = find(inputs)) {
    return {known, &known->values};
  }
  const std::lock_guard setting_up(setup_mutex_);
  if (const auto known = find(inputs)) {
    return {known, &known->values};
  }
  change_entries([&] { std::erase_if(entries_, std::mem_fn(&Entry::is_useless)); });
  const auto entry = std::make_shared<Entry>(inputs, inputs_, recipes_);
  entry->values = compute(*entry, inputs, symbols, threads);
  change_entries([&] { entries_.push_back(entry); });
  return {entry, &entry->values};
}

runtime::Results Frozen::compute(const Entry& entry, std::span<const Array* const> inputs,
                                 std::span<const std::int64_t> symbols, int threads) const {
  runtime::Results values;
  runtime::Results own;
  for (const Recipe& recipe : recipes_) {
    std::vector<Ingredient> ingredients = entry.ingredients(recipe, inputs);
    std::optional<Array> value = find_shared(recipe, ingredients, device());
    if (!value) {
      if (own.empty()) {
        own = run_setup(inputs, symbols, threads);
      }
      value = own[values.size()];
      share(recipe, std::move(ingredients), *value);
    }
    values.push_back(*std::move(value));
  }
  return values;
}

Device Frozen::device() const {
  const auto* on_gpu = std::get_if<std::shared_ptr<const runtime::gpu::Executable>>(&setup_);
  return on_gpu != nullptr ? (*on_gpu)->device() : Device();
}

runtime::Results Frozen::run_setup(std::span<const Array* const> inputs,
                                   std::span<const std::int64_t> symbols, int threads) const {
  if (const auto* on_cpu = std::get_if<runtime::Executable>(&setup_)) {
    return on_cpu->run(inputs, symbols, threads);
  }
  const auto& on_gpu = std::get<std::shared_ptr<const runtime::gpu::Executable>>(setup_);
  runtime::Results values = on_gpu->run(inputs, symbols);
  // Later calls may read them on any stream.
  const runtime::gpu::Queue queue(on_gpu->device());
  queue.driver().synchronize(queue.stream());
  return values;
}

std::vector<std::size_t> Frozen::stale_inputs(std::span<const Array* const> inputs) const {
  const auto entry = find(inputs);
  return entry != nullptr ? entry->stale_inputs(inputs) : std::vector<std::size_t>();
}

std::shared_ptr<const Frozen::Entry> Frozen::find(std::span<const Array* const> inputs) const {
  const std::shared_lock lock(mutex_);
  const auto serves = [&](const auto& entry) { return entry->serves(inputs); };
  const auto entry = std::ranges::find_if(entries_, serves);
  return entry != entries_.end() ? *entry : nullptr;
}

}  // namespace frit::frontend
