#pragma once

// Each thread has a stack of dispatch modes, and the innermost one decides what an op does:
//
//   Eager          runs it on the CPU                     dispatch/eager.h
//   CompiledEager  compiles a GPU's ops, and large ones   compile/compiled_eager.h
//   Sandbox        runs it on copies, for `compare`       dispatch/sandbox.h
//   Trace          appends it to a graph                  trace/trace.h
//   Recorder       checks it against an earlier trace     live/recorder.h

#include <frit/tensor.h>

#include <cstdint>
#include <span>
#include <vector>

#include "frontend/dispatch/access.h"
#include "ir/ops/call.h"

namespace frit::frontend {

class PrivateGenerator;
struct ControlFlow;

/// How a number was obtained. A recorder notes this as a `live::Derivation`.
enum class DerivationKind : std::uint8_t {
  constant,
  argument,       ///< The scalar at position `subject`.
  result_size,    ///< Size `left` of the tensor whose Ref is `subject`.
  concrete_size,  ///< Size `left` of the tensor whose state is at address `subject`.
  measured,       ///< The value of a tensor.
  add,
  subtract,
  multiply,
  divide,
  min,
  max,
  real,  ///< Any function that gives a float; `subject` tells them apart.
};

class Mode {
 public:
  enum class Kind : std::uint8_t { eager, sandbox, trace, recorder };

  /// Makes a mode the innermost one on this thread while it lives.
  class Entered {
   public:
    explicit Entered(Mode& mode);
    ~Entered();
    Entered(const Entered&) = delete;
    Entered& operator=(const Entered&) = delete;

   private:
    Mode* previous_;
  };

  Mode(const Mode&) = delete;
  Mode& operator=(const Mode&) = delete;

  static Mode& current();
  [[nodiscard]] Kind kind() const { return kind_; }

  // The ways in which a program makes tensors.

  /// The results of an op, which are on `device`. `origins` has one entry for each integer among
  /// the arguments, or fewer if the last ones have none.
  virtual std::vector<Tensor> call(const ir::Call<Tensor>& call, Device device,
                                   std::span<const detail::Origin> origins) = 0;
  /// The results of a branch or a loop. By default, it runs at once. See control_flow.h.
  virtual std::vector<Tensor> control_flow(const ControlFlow& flow);
  /// The rank-0 tensor as which a scalar reaches an op.
  virtual Tensor number(const Scalar& number) = 0;
  /// The key for one random op.
  virtual Tensor random_key() = 0;
  /// Takes the key of one branch or loop, and gives it if `is_used`. See generator.h.
  virtual Tensor flow_key(bool is_used);
  /// A tensor on `device` with these values, which are in fresh memory on the CPU.
  virtual Tensor constant(runtime::Array values, Device device);
  /// A copy of the tensor on another device.
  virtual Tensor transfer(const Tensor& tensor, Device device);
  /// The value of an i64 of rank 0, as a size. Raises if it is negative. A trace takes `likely` for
  /// its example if it cannot find the true one.
  virtual Size size_from(const Tensor& count, const Size& likely);
  /// The id with which to mark memory that the program wraps now, or 0. A mode whose ops run later
  /// must copy such memory when an op reads it, because it may be gone by then.
  virtual detail::TraceId borrower(bool has_deleter);

  // Questions about tensors. A mode passes those that it cannot answer to the mode around it.

  /// The type of a traced or pending tensor, whose sizes may be symbolic. The reference lasts until
  /// the next op. Raises if no open mode made the tensor.
  [[nodiscard]] virtual const ir::TensorType& symbolic_type(const Tensor& tensor) const;
  /// The same type as the program sees it: a live call gives its symbols their present values.
  virtual ir::TensorType visible_type(const Tensor& tensor);
  virtual Size size_of(const Tensor& tensor, std::int64_t axis);
  /// A shortcut that lets a warm call skip building types. False says nothing.
  [[nodiscard]] virtual bool known_same_sizes(const Tensor& left, const Tensor& right) const;
  /// The device that the program believes the array to be on.
  [[nodiscard]] virtual Device apparent_device(const runtime::Array& array) const;
  /// Whether writes that the program has made may not have reached memory yet.
  [[nodiscard]] virtual bool has_pending_writes() const;
  /// The id of the trace to which symbolic sizes and floats belong, or 0 if there is none.
  [[nodiscard]] virtual detail::TraceId symbol_owner() const;
  /// The generator that replaces the process's own, or null.
  virtual PrivateGenerator* generator();

  // Events that only a recorder follows.

  /// A number was computed from two others. `function` tells the functions of floats apart.
  virtual detail::Origin derive(DerivationKind kind, const Scalar& left, const Scalar& right,
                                std::int64_t function);
  /// A variable that held `old` now holds the pending tensor.
  virtual void note_assignment(const detail::PendingTensor& pending, const Tensor& old);

 protected:
  /// A mode that runs its ops has no `outer`, and so hides the modes around it.
  constexpr explicit Mode(Kind kind, Mode* outer = nullptr) : kind_(kind), outer_(outer) {}
  ~Mode() = default;

 private:
  Kind kind_;
  Mode* outer_;
};

/// Whether this thread's ops are recorded, by a trace or by a live call, and do not run.
bool is_tracing();
/// If so, raises an error that says that one cannot do `what` to a compiled function.
void refuse_in_trace(const char* what);
/// Whether a compiled function that is called now must just run its body, so that the present mode
/// sees its ops.
bool inlines_calls();

/// An id for a trace, or for a recorder's tape.
detail::TraceId new_trace_id();

}  // namespace frit::frontend
