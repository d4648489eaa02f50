#pragma once

// A branch or a loop is on a tape as the steps of its blocks, between steps that mark them. So the
// numbers and sizes inside a block are followed as any others are.
//
//   open_cond(pred)        if_true...     next(results)  if_false...  close(results)
//   open_while(carry)      keep_going...  next(flag)     body...      close(carry)
//   open_for(count, ...)   body...                                    close(carry, ys)
//
// The results of `open_*` and `next` are the parameters of the block that follows.

#include <cstddef>
#include <span>

#include "frontend/dispatch/control_flow.h"
#include "frontend/live/tape.h"

namespace frit::frontend::live {

/// The ops of those steps. They are not in the table of ops, and reach no graph.
struct Markers {
  ir::Op open_cond;
  ir::Op open_while;
  ir::Op open_for;
  ir::Op next;
  ir::Op close;
  /// A call of `Mode::flow_key`, for a branch or a loop inside a transformed function.
  ir::Op flow_key;
};
const Markers& markers();

/// Goes through a tape, and hands its branches and loops to this thread's mode. A mode that runs
/// them has the steps of a body played once for each iteration.
class TapePlayer {
 public:
  TapePlayer(const TapePlayer&) = delete;
  TapePlayer& operator=(const TapePlayer&) = delete;

 protected:
  explicit TapePlayer(const Tape& tape) : tape_(tape) {}
  ~TapePlayer() = default;

  void play_all() { play(0, tape_.steps.size()); }
  [[nodiscard]] const Tape& tape() const { return tape_; }
  [[nodiscard]] bool is_in_block() const { return depth_ > 0; }

  /// Plays a step that is not a marker.
  virtual void play_op(std::size_t step) = 0;
  /// The call of a marker. Each marker is read before its results are set.
  virtual ir::Call<Tensor> read_marker(std::size_t step) = 0;
  virtual void set_results(std::size_t step, std::span<const Tensor> results) = 0;

 private:
  void play(std::size_t begin, std::size_t end);
  /// Gives the position of the step that closes it.
  std::size_t play_control_flow(std::size_t open);
  /// The position of the marker that ends the block after this one.
  [[nodiscard]] std::size_t end_of_block(std::size_t marker) const;
  Block block_after(std::size_t marker);

  const Tape& tape_;
  int depth_ = 0;
};

/// Runs the steps eagerly on `inputs`. Afterwards `results` holds at least those that are outputs;
/// if a step raises, it holds those before that step.
void run_eagerly(const Tape& tape, std::span<const Tensor> inputs, std::vector<Tensor>& results);

}  // namespace frit::frontend::live
