#include "frontend/live/tape_player.h"

#include <algorithm>
#include <array>
#include <utility>

#include "frontend/dispatch/access.h"
#include "frontend/dispatch/devices.h"
#include "frontend/dispatch/dispatch.h"
#include "frontend/trace/control_flow.h"
#include "frontend/trace/trace.h"
#include "ir/ops/schema.h"

namespace frit::frontend::live {
namespace {

using ir::TensorType;
using Types = std::vector<TensorType>;

// The rules of the markers.

Types no_parameters() {
  return {};
}

Types like(const Types& tensors) {
  Types types;
  for (const TensorType& tensor : tensors) {
    types.push_back(TensorType::contiguous(tensor.dtype, tensor.sizes));
    types.back().names = tensor.names;
  }
  return types;
}

Types open_for(const ir::SymInt& /*count*/, Types carry, const Types& xs) {
  carry.insert(carry.begin(), TensorType::contiguous(DType::i64, {}));
  for (TensorType x : xs) {
    x.sizes.erase(x.sizes.begin());
    x.names.erase(x.names.begin(), x.names.begin() + (x.names.empty() ? 0 : 1));
    carry.push_back(std::move(x));
  }
  return like(carry);
}

Types next(const Types& /*results*/, const Types& carry) {
  return like(carry);
}

Types close(Types results, const Types& ys, const ir::SymInt& count) {
  for (TensorType y : ys) {
    y.sizes.insert(y.sizes.begin(), count);
    y.names.insert(y.names.begin(), y.names.empty() ? 0 : 1, "");
    results.push_back(std::move(y));
  }
  return like(results);
}

Types flow_key(bool is_used) {
  return is_used ? Types{TensorType::number(DType::i64)} : Types();
}

ir::Op marker(std::string schema, ir::Rule rule) {
  const ir::NamesRule as_inferred = [](const ir::Call<TensorType>& /*call*/,
                                       const TensorType& result) { return result.names; };
  // Never destroyed, because scripts hold its address.
  return new ir::OpInfo(ir::parse_row({std::move(schema), rule, {.names = as_inferred}}));
}

bool is_opening(ir::Op op) {
  const Markers& all = markers();
  return op == all.open_cond || op == all.open_while || op == all.open_for;
}

/// For each result, the last step that reads it. An output is read after all steps.
std::vector<std::size_t> last_uses(const Tape& tape) {
  std::vector<std::size_t> last(tape.before(tape.steps.size()).results);
  const auto note = [&last](const auto& operands, std::size_t step) {
    for (const auto operand : operands) {
      if (operand >= 0) {
        last[operand] = step;
      }
    }
  };
  for (std::size_t step = 0; step < tape.steps.size(); ++step) {
    note(tape.operands_of(step), step);
  }
  note(tape.outputs, tape.steps.size());
  return last;
}

std::vector<Tensor> run_call(const ir::Call<Tensor>& call, Device device) {
  // A move between devices is recorded as a clone whose result is elsewhere.
  if (call.op->name == "clone" && call.operands.front().device() != device) {
    return {call.operands.front().to(device)};
  }
  const DefaultDevice scope(device);
  return dispatch_call(call);
}

class EagerPlayer final : public TapePlayer {
 public:
  EagerPlayer(const Tape& tape, std::span<const Tensor> inputs, std::vector<Tensor>& results)
      : TapePlayer(tape), inputs_(inputs), results_(results) {}

  void run() {
    results_.resize(last_use_.size());
    play_all();
  }

 private:
  void play_op(std::size_t step) override {
    const auto [call, device] = tape().decode(step);
    set_results(step, call.op == nullptr ? Tensors{Mode::current().random_key()}
                                         : run_call(with_tensors(call), device));
    for (const Ref operand : call.operands) {
      // The next iteration would read it again.
      if (operand >= 0 && last_use_[operand] == step && !is_in_block()) {
        results_[operand] = Tensor();
      }
    }
  }

  ir::Call<Tensor> read_marker(std::size_t step) override {
    return with_tensors(tape().decode(step).call);
  }

  void set_results(std::size_t step, std::span<const Tensor> results) override {
    std::size_t position = tape().before(step).results;
    for (const Tensor& result : results) {
      results_[position] = last_use_[position] > step ? result : Tensor();
      ++position;
    }
  }

  [[nodiscard]] ir::Call<Tensor> with_tensors(const ir::Call<Ref>& call) const {
    return call.map([this](Ref ref) { return ref < 0 ? inputs_[~ref] : results_[ref]; });
  }

  std::span<const Tensor> inputs_;
  std::vector<Tensor>& results_;
  const std::vector<std::size_t> last_use_ = last_uses(tape());
};

}  // namespace

const Markers& markers() {
  static const Markers all = {
      marker("cond(Tensor pred) -> Tensor[]", ir::rule<no_parameters>),
      marker("while_loop(Tensor[] carry) -> Tensor[]", ir::rule<like>),
      marker("for_loop(int count, Tensor[] carry, Tensor[] xs, bool reverse) -> Tensor[]",
             ir::rule<open_for>),
      marker("next_block(Tensor[] results, Tensor[] carry) -> Tensor[]", ir::rule<next>),
      marker("end_of_block(Tensor[] results, Tensor[] ys, int count, bool takes_key) -> Tensor[]",
             ir::rule<close>),
      marker("flow_key(bool is_used) -> Tensor[]", ir::rule<flow_key>),
  };
  return all;
}

void TapePlayer::play(std::size_t begin, std::size_t end) {
  for (std::size_t step = begin; step < end; ++step) {
    if (is_opening(tape_.op_of(step))) {
      step = play_control_flow(step);
    } else if (tape_.op_of(step) == markers().flow_key) {
      const Tensor key = Mode::current().flow_key(read_marker(step).get<bool>(0));
      set_results(step, {&key, key.defined() ? 1U : 0U});
    } else {
      play_op(step);
    }
  }
}

std::size_t TapePlayer::end_of_block(std::size_t marker) const {
  int depth = 0;
  for (std::size_t step = marker + 1;; ++step) {
    const ir::Op op = tape_.op_of(step);
    if (depth == 0 && (op == markers().next || op == markers().close)) {
      return step;
    }
    depth += (is_opening(op) ? 1 : 0) - (op == markers().close ? 1 : 0);
  }
}

Block TapePlayer::block_after(std::size_t marker) {
  return [this, marker, end = end_of_block(marker)](std::span<const Tensor> parameters) {
    set_results(marker, parameters);
    play(marker + 1, end);
    const ir::Call<Tensor> call = read_marker(end);
    return call.op == markers().close ? call.operands : call.get<Tensors>(0);
  };
}

std::size_t TapePlayer::play_control_flow(std::size_t open) {
  const ir::Call<Tensor> call = read_marker(open);
  const std::size_t next = end_of_block(open);
  const std::size_t close = call.op == markers().open_for ? next : end_of_block(next);
  ControlFlow flow = [&]() -> ControlFlow {
    if (call.op == markers().open_cond) {
      return Cond{call.operands.front(), block_after(open), block_after(next)};
    }
    if (call.op == markers().open_while) {
      return While{block_after(open), block_after(next), call.operands};
    }
    const auto carry = call.get<Tensors>(1);
    return For{block_after(open),
               make_size(call.get<ir::SymInt>(0)),
               carry,
               call.get<Tensors>(2),
               call.get<bool>(3),
               tape_.operands_of(close).size() > carry.size()};
  }();
  flow.takes_key = tape_.decode(close).call.get<bool>(3);
  const SourceHook hook([&] { return tape_.source_of(open); });
  ++depth_;
  const Tensors results = run_control_flow(flow);
  --depth_;
  set_results(close, results);
  return close;
}

void run_eagerly(const Tape& tape, std::span<const Tensor> inputs, std::vector<Tensor>& results) {
  EagerPlayer(tape, inputs, results).run();
}

}  // namespace frit::frontend::live
