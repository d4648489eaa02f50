#pragma once

// One call of a function whose body runs each time. The body's ops are written on a tape and give
// pending tensors. While the tape agrees with a variant's script, their types come from there and
// nothing is inferred. When the body returns, that variant runs, or a new one is compiled from the
// tape, and the pending tensors that are still held get their values.

#include <frit/compile.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "frontend/dispatch/access.h"
#include "frontend/dispatch/control_flow.h"
#include "frontend/dispatch/generator.h"
#include "frontend/live/input_index.h"
#include "frontend/live/pointer_watch.h"
#include "frontend/live/script.h"
#include "frontend/live/tape.h"
#include "frontend/trace/snapshots.h"

namespace frit::frontend::live {

class Recorder final : public Mode {
 public:
  enum class Purpose : std::uint8_t {
    call,
    /// The tape is for `prepare`, `compare` or `profile`, and nothing may be written.
    rehearsal,
  };

  /// The last `destinations` tensors of the arguments, which must outlive it, receive results.
  Recorder(const detail::Function& function, const detail::Leaves& arguments,
           std::size_t destinations, Purpose purpose);
  ~Recorder();
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  /// Runs the body, and returns its results, which are still pending.
  detail::Leaves record_body(const detail::Body& body);

  // The methods of a mode, which the body's ops call. They are in recorder.cpp.

  std::vector<Tensor> call(const ir::Call<Tensor>& call, Device device,
                           std::span<const detail::Origin> origins) override;
  /// This member is defined in blocks.cpp.
  Tensors control_flow(const ControlFlow& flow) override;
  Tensor number(const Scalar& number) override;
  Tensor random_key() override;
  Tensor flow_key(bool is_used) override;
  /// Runs the tape so far, so that the body goes on with the true size.
  Size size_from(const Tensor& count, const Size& likely) override;
  detail::TraceId borrower(bool /*has_deleter*/) override {
    has_borrowed_ = true;
    return call_;
  }
  [[nodiscard]] const ir::TensorType& symbolic_type(const Tensor& tensor) const override;
  ir::TensorType visible_type(const Tensor& tensor) override;
  Size size_of(const Tensor& tensor, std::int64_t axis) override;
  [[nodiscard]] bool known_same_sizes(const Tensor& left, const Tensor& right) const override;
  [[nodiscard]] bool has_pending_writes() const override { return true; }
  detail::Origin derive(Derivation::Kind kind, const Scalar& left, const Scalar& right,
                        Word function) override;
  void note_assignment(const detail::PendingTensor& pending, const Tensor& old) override;

  // What follows the body. They are in finishing.cpp.

  /// Makes the tape's outputs: `results`, and each other pending tensor that something holds.
  void close_tape(std::span<const Tensor> results);
  /// The variant for the closed tape, compiled now if need be. It is null past `max_variants`.
  const VariantCache::Match& find_or_compile();
  /// Why the newest variant cannot run the closed tape.
  [[nodiscard]] std::string why_not_newest();
  /// Runs the closed tape, and fills the pending tensors. Even if it raises, those that can have a
  /// value get one.
  void run();
  /// The same, but op by op.
  void run_op_by_op();
  /// Writes nothing. A variable that was assigned a pending tensor gets its old elements back, and
  /// other pending tensors that are still held are computed on the side.
  void roll_back();

  [[nodiscard]] const Tape& tape() const { return tape_; }

 private:
  /// What each thread keeps from call to call, so that a warm one seldom allocates.
  struct Buffers {
    Tape tape;
    InputIndex inputs;
    PointerWatch watch;
    /// The states of the tape's results, and spare ones after those.
    std::vector<std::shared_ptr<detail::TensorState>> pending;
  };

  /// Null once the thread has begun to end.
  static std::unique_ptr<Buffers>* spare_buffers();
  static std::unique_ptr<Buffers> take_buffers();

  void begin_tape();
  void release_pending();
  [[nodiscard]] detail::Leaves stand_ins();
  [[nodiscard]] std::uint32_t derivation_of(const Scalar& number);
  [[nodiscard]] std::uint32_t node_of(detail::Origin origin) const;
  detail::Origin add_derivation(const Derivation& derivation);

  /// The position of a tensor among the tape's results. Raises unless it is pending on this tape.
  [[nodiscard]] std::uint32_t result_of(const detail::TensorState& state) const;
  [[nodiscard]] std::int64_t extent_of(const Tensor& tensor, std::int64_t axis) const;
  Ref ref_of(const Tensor& operand);
  std::vector<Tensor> record_borrowing(ir::Call<Tensor> call, Device device,
                                       std::span<const detail::Origin> origins);
  std::vector<Tensor> append(const ir::Call<Tensor>& call, Device device,
                             std::span<const detail::Origin> origins);
  /// Has `write` put a step on the tape, and says whether its results are views. Raises what eager
  /// would, and then leaves the tape as it was.
  template <class Write>
  bool add_step(const Write& write);
  bool end_step();
  /// Leaves the tape as it was before `step`, since the body may catch an error and go on.
  void abandon_steps_from(std::size_t step);
  Tensors record_blocks(const ControlFlow& flow);
  /// Infers the types of all steps so far, and says whether the last one's results are views.
  bool infer_steps();
  void forget_inferred();
  Tensor make_pending(std::size_t result, Device device, bool is_view);
  /// Shows the last op to the watch, and runs the tape if the body must not go on before that.
  void watch_pointers(const ir::Call<Tensor>& call, std::span<const Tensor> results, bool is_view);
  void flush_if_due();
  /// Runs what has been recorded, and starts another tape.
  void flush();

  bool search(bool is_complete);
  [[nodiscard]] std::vector<std::size_t> frozen_inputs() const;
  [[nodiscard]] std::size_t result_count() const {
    return tape_.before(tape_.steps.size()).results;
  }
  [[nodiscard]] detail::PendingTensor& pending_at(std::size_t result) const;
  [[nodiscard]] bool is_held_and_empty(std::size_t result) const;
  void fill(std::size_t result, const Tensor& value);
  void fill_eagerly(std::span<const Tensor> inputs);
  void try_to_fill(std::span<const Tensor> inputs);
  /// The tape's inputs or, if it writes, copies of them.
  [[nodiscard]] std::vector<Tensor> inputs_to_spare() const;
  /// Computes a tensor of the tape op by op, and changes nothing.
  Tensor compute_aside(const Tensor& tensor);
  void fill_with_replaced();

  VariantCache& cache_;
  const detail::Leaves& arguments_;
  const bool has_references_;
  const Purpose purpose_;
  const detail::TraceId call_;
  /// Identifies the present tape. A call has several if some ops cannot wait for the body to end.
  detail::TraceId id_;
  int earlier_tapes_ = 0;

  std::unique_ptr<Buffers> buffers_ = take_buffers();
  Tape& tape_ = buffers_->tape;
  Follower follower_{tape_};
  /// Whether two of the call's own tensors are one handle.
  bool has_twins_ = false;

  /// The concrete types of the first steps' results. They are inferred only where no script helps.
  std::vector<ir::TensorType> inferred_;
  std::size_t inferred_steps_ = 0;

  /// How many branches and loops are being recorded.
  int open_blocks_ = 0;
  /// Whether the tape must run once those have closed.
  bool is_flush_due_ = false;
  bool has_borrowed_ = false;
  Snapshots snapshots_;
};

}  // namespace frit::frontend::live
