// The part of a recorder that runs while the body does.

#include "frontend/live/recorder.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "frontend/dispatch/devices.h"
#include "frontend/dispatch/eager.h"
#include "frontend/trace/replay.h"
#include "ir/base/fail.h"
#include "ir/ops/primitives/primitives.h"

namespace frit::frontend::live {
namespace {

using detail::Access;
using detail::Leaves;
using detail::Origin;
using detail::PendingTensor;
using detail::TensorState;

bool is_float(const Scalar& number) {
  return number.kind() == Scalar::Kind::floating;
}

/// Raises for a number that a trace has left behind.
Word word_of(const Scalar& number) {
  return is_float(number) ? std::bit_cast<Word>(number.to_double())
                          : static_cast<Word>(Access::integer(number));
}

bool may_overlap_any(const Tensor& tensor, std::span<const Tensor> others) {
  return std::ranges::any_of(others, [&](const Tensor& other) {
    return may_overlap(layout_of(tensor), layout_of(other));
  });
}

}  // namespace

std::unique_ptr<Recorder::Buffers>* Recorder::spare_buffers() {
  // Destructors may still make calls once the thread's own have begun to run.
  thread_local bool has_ended = false;
  struct Spare {
    std::unique_ptr<Buffers> buffers;
    ~Spare() { has_ended = true; }
  };
  if (has_ended) {
    return nullptr;
  }
  thread_local Spare spare;
  return &spare.buffers;
}

std::unique_ptr<Recorder::Buffers> Recorder::take_buffers() {
  std::unique_ptr<Buffers>* const spare = spare_buffers();
  return spare != nullptr && *spare != nullptr ? std::move(*spare) : std::make_unique<Buffers>();
}

Recorder::Recorder(const detail::Function& function, const Leaves& arguments,
                   std::size_t destinations, Purpose purpose)
    : Mode(Kind::recorder, &Mode::current()),
      cache_(function.cache()),
      arguments_(arguments),
      has_references_(function.liveness().has_references),
      purpose_(purpose),
      call_(new_trace_id()),
      id_(call_) {
  tape_.destinations = destinations;
  begin_tape();
}

Recorder::~Recorder() {
  constexpr std::size_t most_kept_results = std::size_t{1} << 14;
  release_pending();
  tape_.clear();
  buffers_->watch.clear();
  std::unique_ptr<Buffers>* const spare = spare_buffers();
  if (spare != nullptr && buffers_->pending.size() <= most_kept_results) {
    *spare = std::move(buffers_);
  }
}

void Recorder::begin_tape() {
  Leaves& own = tape_.arguments;
  buffers_->inputs.clear();
  for (const Tensor& tensor : arguments_.tensors) {
    // The function may be about to give a reference parameter its first tensor.
    if (tensor.defined() || !has_references_) {
      has_twins_ |= buffers_->inputs.find_or_add(&state_of(tensor), own.tensors.size()).has_value();
      own.tensors.push_back(tensor);
    }
  }
  own.scalars = arguments_.scalars;
  // A counter that is passed by reference must not need a variant for each of its values.
  own.structure = has_references_ ? std::string_view() : arguments_.structure;
  tape_.own_tensors = own.tensors.size();
  tape_.own_scalars = own.scalars.size();
  search(/*is_complete=*/false);
}

void Recorder::release_pending() {
  for (std::shared_ptr<TensorState>& state : std::span(buffers_->pending).first(result_count())) {
    if (state.use_count() > 1 || state->filled_with.load(std::memory_order_relaxed) != nullptr) {
      state = nullptr;
    } else {
      std::get<PendingTensor>(state->content).value = nullptr;
    }
  }
}

Leaves Recorder::record_body(const detail::Body& body) {
  const DefaultDevice scope(device_of(tape_.arguments));
  const Entered entered(*this);
  Leaves results = arguments_.scalars.empty() && !has_twins_ ? body(arguments_) : body(stand_ins());
  buffers_->watch.check(cache_.options().threads);
  return results;
}

Leaves Recorder::stand_ins() {
  Leaves leaves = arguments_;
  for (std::size_t position = 0; position < leaves.scalars.size(); ++position) {
    Scalar& scalar = leaves.scalars[position];
    Access::origin(scalar) = add_derivation({.kind = Derivation::Kind::argument,
                                             .subject = static_cast<Word>(position),
                                             .value = word_of(scalar)});
  }
  // A variant that is compiled for f(x, x) should serve f(x, y), so twins get handles of their own.
  std::size_t position = 0;
  for (Tensor& tensor : leaves.tensors) {
    if (!has_twins_ || !tensor.defined()) {
      continue;
    }
    if (buffers_->inputs.find_or_add(&state_of(tensor), position) != position) {
      repoint(tensor, another_handle(tensor));
      buffers_->inputs.find_or_add(&state_of(tensor), position);
      repoint(tape_.arguments.tensors[position], tensor);
    }
    ++position;
  }
  return leaves;
}

Origin Recorder::add_derivation(const Derivation& derivation) {
  tape_.derivations.push_back(derivation);
  return {static_cast<std::uint32_t>(id_),
          static_cast<std::uint32_t>(tape_.derivations.size() - 1)};
}

std::uint32_t Recorder::node_of(Origin origin) const {
  const bool is_ours = origin.recording != 0 &&
                       origin.recording == static_cast<std::uint32_t>(id_) &&
                       origin.node < tape_.derivations.size();
  return is_ours ? origin.node : Number::underived;
}

std::uint32_t Recorder::derivation_of(const Scalar& number) {
  const std::uint32_t node = node_of(Access::origin(number));
  return node != Number::underived ? node : add_derivation({.value = word_of(number)}).node;
}

Origin Recorder::derive(Derivation::Kind kind, const Scalar& left, const Scalar& right,
                        Word function) {
  if (node_of(Access::origin(left)) == Number::underived &&
      node_of(Access::origin(right)) == Number::underived) {
    return {};
  }
  return add_derivation({kind, derivation_of(left), derivation_of(right), function});
}

std::uint32_t Recorder::result_of(const TensorState& state) const {
  const auto* pending = std::get_if<PendingTensor>(&state.content);
  if (pending == nullptr || pending->recording != id_) {
    refuse_escaped(state);
  }
  return pending->result;
}

const ir::TensorType& Recorder::symbolic_type(const Tensor& tensor) const {
  const std::uint32_t result = result_of(state_of(tensor));
  const Script* const script = follower_.script();
  return script != nullptr ? script->types[result] : inferred_[result];
}

ir::TensorType Recorder::visible_type(const Tensor& tensor) {
  const std::uint32_t result = result_of(state_of(tensor));
  const Symbols& symbols = follower_.match().symbols;
  if (follower_.script() == nullptr || symbols.empty()) {
    return symbolic_type(tensor);
  }
  // Symbolic strides are those that eager gives only while no size is 0 or 1.
  if (std::ranges::any_of(symbols, [](std::int64_t value) { return value == 0 || value == 1; })) {
    infer_steps();
    return inferred_[result];
  }
  ir::TensorType type = symbolic_type(tensor);
  for (ir::Shape* shape : {&type.sizes, &type.strides}) {
    for (ir::SymInt& value : *shape) {
      value = evaluate(value, symbols);
    }
  }
  type.offset = evaluate(type.offset, symbols);
  return type;
}

std::int64_t Recorder::extent_of(const Tensor& tensor, std::int64_t axis) const {
  if (!is_deferred(tensor)) {
    return layout_of(tensor).sizes[axis];
  }
  const ir::SymInt& size = symbolic_type(tensor).sizes[axis];
  return size.is_constant() ? size.constant() : evaluate(size, follower_.match().symbols);
}

bool Recorder::known_same_sizes(const Tensor& left, const Tensor& right) const {
  const std::int64_t rank = left.rank();
  bool are_same = rank == right.rank();
  for (std::int64_t axis = 0; are_same && axis < rank; ++axis) {
    are_same = extent_of(left, axis) == extent_of(right, axis);
  }
  return are_same;
}

Size Recorder::size_of(const Tensor& tensor, std::int64_t axis) {
  const TensorState& state = state_of(tensor);
  const auto* pending = std::get_if<PendingTensor>(&state.content);
  Size size = extent_of(tensor, axis);
  Access::origin(size) = add_derivation(
      {.kind = pending != nullptr ? Derivation::Kind::result_size : Derivation::Kind::concrete_size,
       .left = static_cast<std::uint32_t>(axis),
       .subject = pending != nullptr ? Word{pending->result} : std::bit_cast<Word>(&state),
       .value = size});
  return size;
}

void Recorder::note_assignment(const PendingTensor& pending, const Tensor& old) {
  if (pending.recording != id_) {
    return;
  }
  const auto* old_pending = std::get_if<PendingTensor>(&state_of(old).content);
  if (old_pending == nullptr) {
    pending_at(pending.result).value = settled_state(old);
  } else if (old_pending->recording == id_ && old_pending->value != nullptr) {
    pending_at(pending.result).value = old_pending->value;
  }
}

Ref Recorder::ref_of(const Tensor& operand) {
  const TensorState& state = state_of(operand);
  if (is_deferred(operand)) {
    return static_cast<Ref>(result_of(state));
  }
  auto& inputs = tape_.arguments.tensors;
  std::size_t position =
      buffers_->inputs.find_or_add(&state, inputs.size()).value_or(inputs.size());

  // Two variables that the script tells apart may hold one tensor for a while. It is then passed
  // twice, unless the variant writes: inputs that overlap would make it run op by op.
  const Script* const script = follower_.script();
  if (script != nullptr && position < inputs.size() && tape_.words.size() < script->words.size()) {
    const auto expected = static_cast<std::size_t>(~script->words[tape_.words.size()]);
    if (expected < inputs.size()
            ? expected != position && &state_of(inputs[expected]) == &state
            : expected == inputs.size() && follower_.match().variant->written_inputs.empty()) {
      position = expected;
    }
  }
  if (position == inputs.size()) {
    inputs.push_back(operand);
  }
  return ~static_cast<Ref>(position);
}

std::vector<Tensor> Recorder::call(const ir::Call<Tensor>& call, Device device,
                                   std::span<const Origin> origins) {
  if (ir::role_of(call) == ir::prim::Role::control_flow) {
    return replay_control_flow(call, {});
  }
  return has_borrowed_ ? record_borrowing(call, device, origins) : append(call, device, origins);
}

std::vector<Tensor> Recorder::record_borrowing(ir::Call<Tensor> call, Device device,
                                               std::span<const Origin> origins) {
  const auto is_borrowed = [this](const Tensor& tensor) {
    return state_of(tensor).borrower == call_;
  };
  if (std::optional<std::vector<Tensor>> views = borrowed_views(call, call_)) {
    return *std::move(views);
  }
  const bool writes_borrowed = call.op->traits.writes && is_borrowed(call.operands.front());
  const bool is_call = purpose_ == Purpose::call;
  const std::size_t first_read = writes_borrowed && is_call ? 1 : 0;
  for (Tensor& operand : std::span(call.operands).subspan(first_read)) {
    if (!is_borrowed(operand)) {
      continue;
    }
    if (is_call && tape_.writes && may_overlap_any(operand, tape_.arguments.tensors)) {
      flush();
    }
    if (writes_borrowed) {
      snapshots_.clear();
    }
    operand = snapshots_.of(operand, /*is_read_only=*/false);
  }
  std::vector<Tensor> results = append(call, device, origins);
  if (writes_borrowed) {
    snapshots_.clear();
    results = {call.operands.front()};
  }
  // The memory may be a local variable, so the write cannot wait for the body to return.
  if (writes_borrowed && is_call && !tape_.steps.empty()) {
    call.operands.clear();
    flush();
  }
  return results;
}

template <class Write>
bool Recorder::add_step(const Write& write) {
  const std::size_t step = tape_.steps.size();
  try {
    write();
    const bool is_view = end_step();
    auto& states = buffers_->pending;
    states.resize(std::max(states.size(), result_count()));
    for (std::size_t result = tape_.before(step).results; result < result_count(); ++result) {
      if (states[result] == nullptr) {
        states[result] = std::make_shared<TensorState>(PendingTensor{});
      }
    }
    return is_view;
  } catch (...) {
    abandon_steps_from(step);
    throw;
  }
}

void Recorder::abandon_steps_from(std::size_t step) {
  // A variable that holds one of their results gets back the tensor that it had, if any.
  auto& states = buffers_->pending;
  const std::size_t end = std::min(result_count(), states.size());
  for (std::size_t result = tape_.before(step).results; result < end; ++result) {
    if (states[result].use_count() > 1) {
      pending_at(result).recording = 0;
      states[result]->filled_with.store(pending_at(result).value.get(), std::memory_order_release);
    }
    states[result] = nullptr;
  }
  tape_.truncate(step);
  buffers_->watch.truncate(tape_);
  buffers_->inputs.clear();
  for (std::size_t input = 0; input < tape_.arguments.tensors.size(); ++input) {
    buffers_->inputs.find_or_add(&state_of(tape_.arguments.tensors[input]), input);
  }
  follower_.drop();
  forget_inferred();
  infer_steps();
}

std::vector<Tensor> Recorder::append(const ir::Call<Tensor>& call, Device device,
                                     std::span<const Origin> origins) {
  const Extent begin = tape_.before(tape_.steps.size());
  const bool is_view = add_step([&] {
    tape_.begin_step(call.op, device, call.operands.size());
    for (const Tensor& operand : call.operands) {
      tape_.add_operand(ref_of(operand));
    }
    for (const ir::Argument& argument : call.arguments) {
      tape_.add_argument(argument);
    }
    for (std::size_t index = 0; index < origins.size(); ++index) {
      tape_.numbers.at(begin.numbers + index).derivation = node_of(origins[index]);
    }
  });
  std::vector<Tensor> results;
  results.reserve(result_count() - begin.results);
  for (std::size_t result = begin.results; result < result_count(); ++result) {
    results.push_back(make_pending(result, device, is_view));
  }
  if (!buffers_->watch.is_idle(tape_)) {
    watch_pointers(call, results, is_view);
  }
  return results;
}

void Recorder::watch_pointers(const ir::Call<Tensor>& call, std::span<const Tensor> results,
                              bool is_view) {
  // A rehearsal checks the user's promise.
  if (cache_.options().no_pointer_access && purpose_ == Purpose::call) {
    return;
  }
  is_flush_due_ |= buffers_->watch.add({.tape = tape_,
                                        .mode = *this,
                                        .operands = call.operands,
                                        .results = results,
                                        .is_view = is_view,
                                        .can_run_now = open_blocks_ == 0,
                                        .options = cache_.options()});
  flush_if_due();
}

void Recorder::flush_if_due() {
  if (open_blocks_ > 0 || !std::exchange(is_flush_due_, false)) {
    return;
  }
  if (purpose_ == Purpose::call) {
    flush();
  } else if (!cache_.options().no_pointer_access) {
    // After this point, a call would let the body change what the ops have read.
    buffers_->watch.check(cache_.options().threads);
    buffers_->watch.forget_reads();
  }
}

Tensor Recorder::number(const Scalar& number) {
  const Word value = word_of(number);
  add_step([&] {
    tape_.begin_step(number_op(), {}, 0);
    if (number.kind() == Scalar::Kind::boolean) {
      tape_.add_argument(value != 0);
    } else {
      tape_.add_number({value, node_of(Access::origin(number)), is_float(number)});
    }
  });
  return make_pending(result_count() - 1, {}, /*is_view=*/false);
}

Tensor Recorder::random_key() {
  add_step([this] { tape_.begin_step(nullptr, {}, 0); });
  return make_pending(result_count() - 1, {}, /*is_view=*/false);
}

Size Recorder::size_from(const Tensor& count, const Size& likely) {
  if (purpose_ == Purpose::call && (is_deferred(count) || tape_.writes)) {
    flush();
  }
  const Tensor known = purpose_ == Purpose::call ? count : compute_aside(count);
  Size size = [&] {
    const Entered eager(default_mode());
    return default_mode().size_from(known, likely);
  }();
  // As a step of its own, the size is an input of the variant from its first compile.
  Access::origin(size) = add_derivation({.kind = Derivation::Kind::measured, .value = size});
  number(size);
  return size;
}

bool Recorder::end_step() {
  tape_.end_step();
  const std::size_t step = tape_.steps.size() - 1;
  if (follower_.script() != nullptr &&
      (follower_.advance(/*is_complete=*/false) || search(/*is_complete=*/false))) {
    const Script::Step& known = follower_.script()->steps[step];
    tape_.steps.back().results = known.end.results;
    return known.is_view;
  }
  const bool is_view = infer_steps();
  tape_.steps.back().results = static_cast<std::uint32_t>(inferred_.size());
  if (std::string source = SourceHook::current_source(); !source.empty()) {
    tape_.sources.resize(step);
    tape_.sources.push_back(std::move(source));
  }
  return is_view;
}

bool Recorder::infer_steps() {
  const auto type_at = [this](Ref ref) {
    return ref < 0 ? layout_of(tape_.arguments.tensors[~ref]).type() : inferred_[ref];
  };
  bool is_view = false;
  for (; inferred_steps_ < tape_.steps.size(); ++inferred_steps_) {
    const ir::Call<Ref> call = tape_.decode(inferred_steps_).call;
    ir::Results results = call.op != nullptr ? ir::infer(call.map(type_at))
                                             : ir::Results(ir::TensorType::number(DType::i64));
    std::ranges::move(results.types, std::back_inserter(inferred_));
    is_view = results.are_views;
  }
  return is_view;
}

void Recorder::forget_inferred() {
  inferred_.clear();
  inferred_steps_ = 0;
}

Tensor Recorder::make_pending(std::size_t result, Device device, bool is_view) {
  auto& states = buffers_->pending;
  PendingTensor& pending = pending_at(result);
  pending.recording = id_;
  pending.result = static_cast<std::uint32_t>(result);
  pending.device = device;
  pending.is_returned = false;
  states[result]->is_new_memory = !is_view;
  Tensor tensor;
  Access::state(tensor) = states[result];
  return tensor;
}

PendingTensor& Recorder::pending_at(std::size_t result) const {
  return std::get<PendingTensor>(buffers_->pending[result]->content);
}

void Recorder::flush() {
  if (open_blocks_ > 0) {
    fail(Error::Kind::trace,
         "a loop or a branch cannot use memory that the function wrapped and that it also writes; "
         "wrap that memory outside the function");
  }
  const Entered eager(default_mode());
  const auto start_again = [this] {
    release_pending();
    follower_.drop();
    tape_.clear();
    buffers_->watch.clear();
    forget_inferred();
    id_ = new_trace_id();
    ++earlier_tapes_;
    begin_tape();
  };
  buffers_->watch.check(cache_.options().threads);
  close_tape({});
  try {
    run();
  } catch (...) {
    start_again();
    throw;
  }
  start_again();
}

}  // namespace frit::frontend::live
