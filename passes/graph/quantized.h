#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "passes/graph/select_library_calls.h"

// Finds the integers behind the operands of a matmul or a convolution.
namespace frit::passes {

/// Whether a float tensor is computed element by element from integers that take much less memory.
/// Any arithmetic counts: scales by channel or by group, zero points, nibbles or a lookup table.
bool is_dequantized(const ir::Graph& graph, ir::ValueId value);

/// `(bytes - zero) * scale`. The zero point and the scale have size 1 along the axes that are
/// summed, and the sizes of the bytes along the others.
struct Affine {
  Value bytes;
  std::optional<Value> zero;
  std::optional<Value> scale;

  /// Changes the shape of those two. One of rank 0 suits any shape, and is left alone.
  void change_parameters(const std::function<Value(const Value&)>& change);
};

/// An operand that has an Affine form, with views and widening casts anywhere in between.
class QuantizedOperand {
 public:
  /// Gives nothing unless the zero point and the scale are the same all along `summed`.
  static std::optional<QuantizedOperand> find(const ir::Graph& graph, ir::ValueId value,
                                              const ir::Axes& summed);

  /// The bytes come out as `dtype`, which is u8 or i8. A change of sign moves the zero point. That
  /// has the dtype `arithmetic`.
  [[nodiscard]] Affine emit(const Values& values, DType dtype, DType arithmetic) const;

  /// The bytes come out as i16, less their zero point, which must be a byte itself.
  [[nodiscard]] Affine emit_centred(const Values& values) const;

  /// Whether the bytes' own dtype is known to hold the zero point.
  [[nodiscard]] bool has_byte_zero() const;
  /// Whether the bytes are a contiguous input that is summed along its last axis, and any zero
  /// point is a constant.
  [[nodiscard]] bool has_plain_rows() const;
  /// Whether the form with bytes of `dtype` has a zero point.
  [[nodiscard]] bool has_zero_as(DType dtype) const;

 private:
  struct Step {
    enum class Kind : std::uint8_t { view, subtract_zero, scale };
    Kind kind;
    /// The view's result, the zero point, or the scale.
    ir::ValueId value;
  };

  QuantizedOperand(const ir::Graph& graph, ir::ValueId bytes, ir::Axes summed)
      : graph_(&graph), bytes_(bytes), summed_in_bytes_(std::move(summed)) {}
  static std::optional<QuantizedOperand> find(const ir::Graph& graph, ir::ValueId value,
                                              const ir::Axes& summed, int budget);
  /// Takes the bytes through the steps. With `centres`, the zero point is subtracted from them.
  [[nodiscard]] Affine follow_steps(const Value& bytes, const Values& values, bool centres) const;
  [[nodiscard]] const Step* step_of(Step::Kind kind) const;

  const ir::Graph* graph_;
  ir::ValueId bytes_;
  ir::Axes summed_in_bytes_;
  /// From the bytes to the operand.
  std::vector<Step> steps_;
  ir::Axes summed_;
};

struct ByteOperands {
  QuantizedOperand left;
  QuantizedOperand right;
  /// The dtype in which the zero points are applied to the sums.
  DType arithmetic;
};

/// Gives nothing if i32 sums of `terms` products might not lead to the `result`. An i32 result
/// wraps just as they do.
std::optional<ByteOperands> byte_operands(const QuantizedOperand& left,
                                          const QuantizedOperand& right, const ir::SymInt& terms,
                                          DType result);

/// The same for the operands of a matmul, if both have an Affine form.
std::optional<ByteOperands> byte_operands(const Candidate& matmul);

/// Sums over the bytes of two Affine operands. They broadcast against each other. An operand's own
/// sums are needed only if the other has a zero point.
struct ByteSums {
  Value products;
  std::optional<Value> left;
  std::optional<Value> right;
  ir::SymInt terms;
};

/// Those of a matmul, given the matmul of the bytes.
ByteSums matmul_sums(const Value& products, const Affine& left, const Affine& right);

/// Applies the scales to sums that need no zero point.
Value apply_scales(const Value& sums, const Affine& left, const Affine& right, DType result);

/// What the products of the whole operands sum to.
Value apply_affine(const ByteSums& sums, const Affine& left, const Affine& right, DType result);

}  // namespace frit::passes
