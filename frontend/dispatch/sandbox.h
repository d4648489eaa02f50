#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "frontend/dispatch/eager.h"
#include "frontend/dispatch/generator.h"
#include "runtime/core/array.h"

namespace frit::frontend {

/// A mode in which a function runs without lasting effects. It holds copies of some memory, with
/// the layouts and overlaps of the originals, and has its own random generator. While it is
/// entered, ops act on the copies, and compiled functions run their bodies eagerly.
class Sandbox final : public Eager {
 public:
  /// Where the copies of a GPU's memory are. On the CPU, every op runs there too.
  enum class Place : std::uint8_t { same_device, cpu };

  /// Copies `originals`, and each of `neighbours` that overlaps one, directly or through others.
  Sandbox(std::span<const runtime::Array> originals, std::span<const runtime::Array> neighbours,
          PrivateGenerator generator, Place place = Place::cpu);
  /// Undoes eager writes to memory that was not copied.
  ~Sandbox();
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;

  /// The same view of the copy. If the array's memory was not copied, that is the array itself,
  /// except that a GPU's array is brought over if the ops run on the CPU.
  [[nodiscard]] runtime::Array relocated(runtime::Array array) const;

  std::vector<Tensor> call(const ir::Call<Tensor>& call, Device device,
                           std::span<const detail::Origin> origins) override;
  Tensor transfer(const Tensor& tensor, Device device) override;
  [[nodiscard]] Device apparent_device(const runtime::Array& array) const override;
  PrivateGenerator* generator() override { return &generator_; }

 private:
  [[nodiscard]] bool is_on_cpu() const { return place_ == Place::cpu; }
  /// Makes the CPU's array, and all its views, appear to be on `device`.
  void pretend(const runtime::Array& array, Device device);
  void before_write(const runtime::Array& target);

  struct Region {
    std::byte* begin;
    std::byte* end;
    runtime::Array copy;
  };
  struct Undo {
    runtime::Array target;
    runtime::Array saved;
  };

  std::vector<Region> regions_;
  std::vector<Undo> undos_;
  PrivateGenerator generator_;
  Place place_;
  std::map<std::weak_ptr<void>, Device, std::owner_less<>> pretended_;
};

/// Replaces the arrays that are on a GPU with copies on the CPU, which overlap as they did.
void bring_to_cpu(std::span<runtime::Array* const> arrays);

}  // namespace frit::frontend
