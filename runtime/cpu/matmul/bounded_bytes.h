#pragma once

// Exact dot products of bytes for x86 processors that have no VNNI.
//
// Their fastest multiplication, vpmaddubsw, adds each pair of products in 16 bits, and saturates.
// That cannot happen if the two left bytes sum to at most 255, whatever the weights are. If four
// of them do, the pairs of two steps can even be added before they are widened. Activations mostly
// lie close together, so a call first splits its left operand:
//
//     left = floor + bounded + excess
//
// The floor is one number, the bounded bytes keep to that limit, and the excess is a list of the
// few bytes for which something is left over. The data decide only how long a call takes.

#include <memory>
#include <optional>
#include <span>

#include "runtime/cpu/matmul/matmul.h"
#include "runtime/cpu/matmul/panels.h"

namespace frit::runtime::matmuls {

/// A left operand that has been split. The bounded bytes are laid out as the operand is.
class BoundedBytes {
 public:
  /// How many bytes share the limit of 255.
  enum class Group : std::uint8_t { pair, four };
  struct Plan {
    Group group = Group::pair;
    int floor = 0;
  };

  /// Gives nothing unless the calls all have one left operand, and splitting it should save time.
  static std::optional<BoundedBytes> split(std::span<const MatmulCall> calls, int threads);
  /// Generates the microkernels that do not depend on the right operand's columns.
  static void prepare(const MatmulKernels& kernels);

  [[nodiscard]] const std::byte* data() const { return bounded_.get(); }
  [[nodiscard]] int floor() const { return plan_.floor; }
  /// Runs of K must start and end at multiples of so many steps.
  [[nodiscard]] int64_t steps_in_group() const { return plan_.group == Group::four ? 2 : 1; }
  /// How Panels are to multiply the bounded bytes.
  [[nodiscard]] MicrokernelShape::Kind kind() const;
  /// There is one more than the operand fills.
  [[nodiscard]] ExcessLine* lines() const { return reinterpret_cast<ExcessLine*>(lines_.get()); }
  /// In the order of their bytes.
  [[nodiscard]] Excess* excess() const { return reinterpret_cast<Excess*>(excess_.get()); }

 private:
  BoundedBytes(Plan plan, int64_t line_count);
  /// These two work on lines [begin, end).
  void bound(const MatmulKernels& kernels, std::span<const std::byte> left, int64_t begin,
             int64_t end) const;
  void list_excess(std::span<const std::byte> left, int64_t begin, int64_t end) const;

  Plan plan_;
  std::shared_ptr<std::byte> bounded_;
  std::shared_ptr<std::byte> lines_;
  std::shared_ptr<std::byte> excess_;
};

// These two take packed columns, and runs of K that count from where those start.

/// What the floor adds to every row of sums. It stays valid until this thread's next call, and is
/// null if the floor is 0.
const std::byte* floor_terms(const MatmulCall& call, Lines right, std::span<const KRun> runs);

/// Adds what the excess gives to the sums of some rows, which lie in the bounded bytes.
void add_excess(const MatmulCall& call, Lines rows, Lines right, const KRun& run, Sums sums);

}  // namespace frit::runtime::matmuls
