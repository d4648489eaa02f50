// The part of a recorder that writes branches and loops on its tape. See tape_player.h.

#include <algorithm>
#include <array>

#include "frontend/live/recorder.h"
#include "frontend/live/tape_player.h"

namespace frit::frontend::live {
namespace {

template <class... Given>
ir::Call<Tensor> call_of(ir::Op marker, const Given&... given) {
  ir::Call<Tensor> call{marker};
  (call.push(given), ...);
  return call;
}

}  // namespace

Tensors Recorder::control_flow(const ControlFlow& flow) {
  const std::size_t open = tape_.steps.size();
  Tensors results;
  ++open_blocks_;
  try {
    results = record_blocks(flow);
    const std::size_t inside_end = result_count() - results.size();
    for (std::size_t result = tape_.before(open).results; result < inside_end; ++result) {
      if (buffers_->pending[result].use_count() > 1) {
        fail(Error::Kind::trace,
             "a loop or a branch keeps one of its own tensors in a variable from outside; give it "
             "back as a result or in the carry, or write the variable's elements with copy_");
      }
    }
  } catch (...) {
    --open_blocks_;
    abandon_steps_from(open);
    throw;
  }
  --open_blocks_;
  flush_if_due();
  return results;
}

Tensor Recorder::flow_key(bool is_used) {
  const Tensors keys = call(call_of(markers().flow_key, is_used), {}, {});
  return is_used ? keys.front() : Tensor();
}

Tensors Recorder::record_blocks(const ControlFlow& flow) {
  // Each result of a marker is on the device of the tensor that it stands for.
  const auto mark = [this](const ir::Call<Tensor>& marker, std::span<const Tensor> like,
                           const Size& count = 0) {
    const std::array origins = {detail::Access::origin(count)};
    const bool has_count = marker.op == markers().open_for || marker.op == markers().close;
    Tensors made = call(marker, {}, std::span(origins).first(has_count ? 1 : 0));
    for (std::size_t back = 1; back <= like.size(); ++back) {
      pending_at(result_count() - back).device = like[like.size() - back].device();
    }
    return made;
  };
  const auto close = [&](const Tensors& results, std::size_t carried, const Size& count = 0) {
    const auto middle = results.begin() + static_cast<std::ptrdiff_t>(carried);
    const auto marker = call_of(markers().close, Tensors(results.begin(), middle),
                                Tensors(middle, results.end()), sym_int_of(count), flow.takes_key);
    return mark(marker, results, count);
  };

  if (const auto* cond = std::get_if<Cond>(&flow)) {
    mark(call_of(markers().open_cond, cond->pred), {});
    mark(call_of(markers().next, cond->if_true({}), Tensors()), {});
    const Tensors results = cond->if_false({});
    return close(results, results.size());
  }
  if (const auto* loop = std::get_if<While>(&flow)) {
    const Tensors& carry = loop->carry;
    const Tensors flag = loop->keep_going(mark(call_of(markers().open_while, carry), carry));
    return close(loop->body(mark(call_of(markers().next, flag, carry), carry)), carry.size());
  }
  const auto& loop = std::get<For>(flow);
  const auto open =
      call_of(markers().open_for, sym_int_of(loop.count), loop.carry, loop.xs, loop.reverse);
  return close(loop.body(mark(open, open.operands, loop.count)), loop.carry.size(), loop.count);
}

}  // namespace frit::frontend::live
