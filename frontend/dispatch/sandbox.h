#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "frontend/dispatch/generator.h"
#include "runtime/core/array.h"

namespace frit::frontend {

/// A place to run a function without lasting effects. It holds copies of some memory, with the
/// layouts and overlaps of the originals, and has its own random generator.
class Sandbox {
 public:
  /// Where the copies of a GPU's memory are. On the CPU, every op runs there too.
  enum class Place : std::uint8_t { same_device, cpu };

  /// Copies `originals`, and those of `neighbours` whose memory is entangled with theirs.
  Sandbox(std::span<const runtime::Array> originals, std::span<const runtime::Array> neighbours,
          PrivateGenerator generator, Place place = Place::cpu);
  /// Undoes eager writes to memory that was not copied.
  ~Sandbox();
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;

  /// While this lives, eager ops on this thread act on the copies, and compiled functions that they
  /// call run eagerly.
  class Entered {
   public:
    explicit Entered(Sandbox& sandbox);
    ~Entered();
    Entered(const Entered&) = delete;
    Entered& operator=(const Entered&) = delete;

   private:
    Sandbox* outer_;
  };

  /// The sandbox that this thread has entered, or null.
  static Sandbox* current();

  [[nodiscard]] bool is_on_cpu() const { return place_ == Place::cpu; }
  /// The same view of the copy. If its memory was not copied, the array itself, unless that would
  /// bring a GPU's memory to the CPU's ops.
  [[nodiscard]] runtime::Array relocated(runtime::Array array) const;
  /// Has the CPU's array, and all its views, pass for one on `device` while the sandbox is entered.
  void pretend(const runtime::Array& array, Device device);
  [[nodiscard]] Device pretended_device(const runtime::Array& array) const;
  void before_write(const runtime::Array& target);
  PrivateGenerator& generator() { return generator_; }

 private:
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
