#include "runtime/gpu/executable.h"

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "ir/base/fail.h"
#include "runtime/core/cursor.h"
#include "runtime/core/interrupts.h"
#include "runtime/gpu/library_calls.h"

namespace frit::runtime::gpu {
namespace {

/// A CUDA graph with fewer steps than this is no quicker to launch than the steps are.
constexpr std::size_t least_replayed_steps = 3;
/// Each block has scratch of its own, so there are only enough of them to fill the device.
constexpr std::int64_t scratch_blocks_for_a_multiprocessor = 4;
constexpr std::size_t host_input_alignment = 16;

bool graphs_are_wanted(Device device) {
  const char* const setting = std::getenv("FRIT_CUDA_GRAPHS");
  return device.kind() == Device::Kind::cuda &&
         (setting == nullptr || std::string_view(setting) != "0");
}

std::int64_t word_of(const void* address) {
  return reinterpret_cast<std::intptr_t>(address);
}

/// The inputs as the device reads them. Those on the CPU, which are mostly float arguments and
/// random keys, go over together in one copy.
class DeviceInputs {
 public:
  DeviceInputs(const Queue& queue, std::span<const Array* const> inputs)
      : arrays_(inputs.begin(), inputs.end()) {
    std::vector<std::byte> bytes;
    std::vector<std::pair<std::size_t, std::int64_t>> origins;
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      const Array& input = *inputs[index];
      if (!input.device.is_gpu()) {
        const ByteRange range = byte_range(input);
        bytes.resize(bytes.size() + (-bytes.size() % host_input_alignment));
        origins.emplace_back(index, std::ssize(bytes) - range.begin);
        bytes.insert(bytes.end(), input.data + range.begin, input.data + range.end);
      }
    }
    if (origins.empty()) {
      return;
    }
    memory_ = queue.allocate_bytes(bytes.size());
    queue.upload(memory_.get(), bytes);
    copies_.reserve(origins.size());
    for (const auto& [index, origin] : origins) {
      arrays_[index] = &copies_.emplace_back(Array{.data = memory_.get() + origin});
    }
  }

  [[nodiscard]] std::span<const Array* const> arrays() const { return arrays_; }

 private:
  detail::SmallVector<const Array*, 16> arrays_;
  /// Only their addresses are set.
  std::vector<Array> copies_;
  std::shared_ptr<std::byte> memory_;
};

}  // namespace

/// One call. Its memory is dropped once the work is queued, which the allocators allow.
class Executable::Run {
 public:
  /// What one pass over the steps has queued.
  struct Tally {
    std::size_t steps = 0;
    bool may_replay = true;
  };

  Run(const Executable& executable, const Queue& queue, std::span<const Array* const> inputs,
      std::span<const std::int64_t> symbols)
      : executable_(executable),
        queue_(queue),
        driver_(queue.driver()),
        symbols_(symbols),
        inputs_(queue, inputs),
        frame_(executable.program_, inputs_.arrays(), symbols, queue),
        scratch_(queue) {
    std::size_t bytes = 0;
    const auto add_needs = [&](const ir::Step& step) {
      bytes = binds_sizes() ? 0 : std::max(bytes, scratch_for(step));
      const auto* launch = std::get_if<ir::Launch>(&step);
      may_fail_ = may_fail_ || (launch != nullptr && !launch->failures.empty());
    };
    ir::for_each_taken(executable.program_.steps, symbols,
                       [&](const ir::Step& step) { ir::for_each_leaf({&step, 1}, add_needs); });
    scratch_.reserve(bytes);
  }

  [[nodiscard]] const Frame& frame() const { return frame_; }
  /// Whether some kernel of this call has a check.
  [[nodiscard]] bool may_fail() const { return may_fail_; }

  [[nodiscard]] Replays::Key key() const {
    Replays::Key key(symbols_.begin(), symbols_.end());
    for (const Array* input : inputs_.arrays()) {
      key.push_back(word_of(input->data));
    }
    for (const Array& destination : frame_.destinations()) {
      key.push_back(word_of(destination.data));
    }
    key.insert(key.end(), {word_of(frame_.arena()), word_of(scratch_.bytes().data())});
    return key;
  }

  Tally issue(Stream stream) {
    Tally tally;
    InterruptPoll poll(executable_.program_.symbols_with_counters > 0);
    for (Cursor cursor(executable_.program_.steps, frame_); !cursor.is_done();) {
      if (cursor.perform_control_flow(
              [this](const std::byte* flag) { return read<char>(flag) != 0; })) {
        poll.between_steps();
        continue;
      }
      const ir::Step& step = cursor.steps().front();
      if (binds_sizes()) {
        scratch_.reserve(scratch_for(step));
      }
      const auto* library_call = std::get_if<ir::LibraryCall>(&step);
      if (const ir::BindSize* binding = ir::size_binding_in(step)) {
        const std::byte* count = frame_.address_of(library_call->operands.front(), DType::i64);
        frame_.bind(*binding, read<std::int64_t>(count), queue_);
      } else if (library_call != nullptr) {
        tally.may_replay &= run_library_call(
            *library_call, {queue_, stream, frame_, scratch_, executable_.fallback_});
        ++tally.steps;
      } else if (blocks_for(std::get<ir::Launch>(step)) > 0) {
        launch(std::get<ir::Launch>(step), stream);
        ++tally.steps;
      }
      cursor.advance(1);
    }
    return tally;
  }

 private:
  [[nodiscard]] bool binds_sizes() const { return !executable_.program_.bound_symbols.empty(); }

  /// Waits for the work that has been queued.
  template <class Number>
  [[nodiscard]] Number read(const std::byte* address) const {
    if (queue_.is_captured()) {
      fail(Error::Kind::unsupported,
           "cond, while_loop and sizes that depend on data wait for the GPU, which they cannot do "
           "while its stream is captured; use where, or a loop with a fixed count");
    }
    Number value{};
    queue_.download(std::as_writable_bytes(std::span(&value, 1)), address);
    return value;
  }

  [[nodiscard]] std::int64_t blocks_for(const ir::Launch& launch) const {
    // CUDA limits the blocks of a grid, and HIP its threads.
    const bool is_cuda = executable_.context_.device().kind() == Device::Kind::cuda;
    std::int64_t most = is_cuda ? INT32_MAX : INT32_MAX / launch.block_threads;
    if (frame_.value_of(launch.scratch_bytes) > 0) {
      most = scratch_blocks_for_a_multiprocessor * driver_.properties().multiprocessors;
    }
    return std::clamp<std::int64_t>(frame_.value_of(launch.items), 0, most);
  }

  [[nodiscard]] std::size_t scratch_for(const ir::Step& step) const {
    const auto* launch = std::get_if<ir::Launch>(&step);
    if (launch == nullptr) {
      return ir::size_binding_in(step) == nullptr ? library_workspace_bytes : 0;
    }
    const std::int64_t bytes = frame_.value_of(launch->scratch_bytes);
    return bytes > 0 ? (ir::SymInt(bytes) * blocks_for(*launch)).constant() : 0;
  }

  /// The parameters are those that codegen/gpu/compiler.h lists.
  void launch(const ir::Launch& launch, Stream stream) const {
    detail::SmallVector<std::int64_t, 32> words;
    for (const ir::BufferId buffer : launch.buffers) {
      words.push_back(word_of(frame_.address_of(buffer)));
    }
    for (const ir::SymInt& size : launch.sizes) {
      words.push_back(frame_.value_of(size));
    }
    words.push_back(word_of(scratch_.bytes().data()));
    words.push_back(frame_.value_of(launch.scratch_bytes));
    words.push_back(word_of(executable_.context_.faults().record()));
    words.push_back(first_check(launch));

    detail::SmallVector<void*, 32> arguments;
    for (std::int64_t& word : words) {
      arguments.push_back(&word);
    }
    const Grid grid{.blocks = {static_cast<std::uint32_t>(blocks_for(launch)), 1, 1},
                    .threads = {static_cast<std::uint32_t>(launch.block_threads), 1, 1}};
    driver_.launch(executable_.kernels_[launch.kernel], grid, arguments, stream);
  }

  [[nodiscard]] std::int64_t first_check(const ir::Launch& launch) const {
    std::vector<ir::Failure> failures;
    failures.reserve(launch.failures.size());
    for (const ir::Failure& failure : launch.failures) {
      failures.push_back(frame_.resolved(failure));
    }
    return failures.empty() ? 0 : executable_.context_.faults().number(failures);
  }

  const Executable& executable_;
  const Queue& queue_;
  Driver& driver_;
  std::span<const std::int64_t> symbols_;
  DeviceInputs inputs_;
  Frame frame_;
  bool may_fail_ = false;
  Scratch scratch_;
};

Executable::Executable(Device device, ir::Program program, const Image& image, Fallback fallback)
    : context_(Context::of(device)),
      program_(std::move(program)),
      fallback_(fallback),
      may_replay_(ir::count_leaves(program_.steps) >= least_replayed_steps &&
                  !ir::has_control_flow(program_.steps) && program_.bound_symbols.empty() &&
                  graphs_are_wanted(device)),
      replays_(context_) {
  if (image.names.empty()) {
    return;
  }
  if (!Queue(device).is_captured()) {
    context_.limit_retired();
  }
  Driver& driver = context_.driver();
  module_ = driver.load(image.bytes);
  try {
    for (const std::string& name : image.names) {
      kernels_.push_back(driver.find_kernel(module_, name));
    }
  } catch (const Error&) {
    driver.unload(module_);
    throw;
  }
}

Executable::~Executable() {
  // The graphs go first, since they hold the kernels.
  replays_.retire();
  if (module_ != nullptr) {
    context_.retire([&driver = context_.driver(), module = module_] { driver.unload(module); });
  }
}

Results Executable::run(std::span<const Array* const> inputs, std::span<const std::int64_t> symbols,
                        std::span<std::int64_t> bound) const {
  const Queue queue(context_.device());
  if (!queue.is_captured()) {
    context_.raise_known_fault();
  }
  Run run(*this, queue, inputs, symbols);
  if (!may_replay_ || queue.is_captured()) {
    run.issue(queue.stream());
  } else if (Replays::Key key = run.key(); !replays_.launch(key, queue.stream())) {
    const Run::Tally tally = run.issue(queue.stream());
    if (tally.steps >= least_replayed_steps && tally.may_replay) {
      replays_.note(std::move(key), [&run](Stream stream) { run.issue(stream); });
    }
  }
  queue.note_use(inputs);
  if (run.may_fail()) {
    queue.settle_checks();
  }
  std::ranges::copy(run.frame().symbols().first(bound.size()), bound.begin());
  return run.frame().results(inputs);
}

}  // namespace frit::runtime::gpu
