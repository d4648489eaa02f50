#include "runtime/gpu/libraries/miopen.h"

#include <algorithm>
#include <map>

#include "ir/ops/primitives/primitives.h"
#include "runtime/gpu/libraries/libraries.h"

namespace frit::runtime::gpu {
namespace {

using Descriptor = std::shared_ptr<std::remove_pointer_t<MiopenApi::Descriptor>>;

std::vector<int> as_ints(const auto& values) {
  return {values.begin(), values.end()};
}

/// The two operands and the result, in MIOpen's order.
std::array<const Array*, 3> tensors_of(const Convolution& given) {
  switch (given.wanted) {
    case Convolution::Wanted::maps:
      return {&given.filters, &given.images, &given.maps};
    case Convolution::Wanted::images:
      return {&given.maps, &given.filters, &given.images};
    default:
      return {&given.maps, &given.images, &given.filters};
  }
}

class Miopen final : public Library {
 public:
  Miopen() { api_.create(&handle_); }

  Answer run(const Work& work) override {
    const std::optional<Convolution> given =
        ir::kind_of(work.call) == ir::prim::Kind::vendor_convolution ? Convolution::of(work)
                                                                     : std::nullopt;
    if (!given) {
      return std::nullopt;
    }
    if (plans_.size() == most_plans) {
      // A plan holds nothing on the device: the handle keeps the kernels.
      plans_.clear();
    }
    api_.set_stream(handle_, work.stream);
    const auto [entry, is_new] = plans_.try_emplace(signature_of(work));
    if (is_new) {
      entry->second = plan_for(*given, most_workspace_for(work));
    }
    if (!entry->second) {
      return std::nullopt;
    }
    const auto& [descriptors, convolution, solution] = *entry->second;
    if (solution.workspace <= work.workspace.size()) {
      const auto [first, second, result] = tensors_of(*given);
      api_.execute[static_cast<std::size_t>(given->wanted)](
          handle_, descriptors[0].get(), first->data, descriptors[1].get(), second->data,
          convolution.get(), descriptors[2].get(), result->data, work.workspace.data(),
          solution.workspace, solution.id);
    }
    return solution.workspace;
  }

 private:
  struct Plan {
    std::vector<Descriptor> tensors;
    Descriptor convolution;
    MiopenApi::Solution solution{};
  };

  static Descriptor make(const Entry<MiopenApi::Descriptor*>& create,
                         const Entry<MiopenApi::Descriptor>& destroy) {
    MiopenApi::Descriptor made = nullptr;
    create(&made);
    return {made, [&destroy](MiopenApi::Descriptor old) { std::ignore = destroy.status_of(old); }};
  }

  [[nodiscard]] Descriptor describe(const Array& tensor) const {
    Descriptor made = make(api_.create_tensor, api_.destroy_tensor);
    const int half = tensor.dtype == DType::f16 ? MiopenApi::type_f16 : MiopenApi::type_bf16;
    api_.set_tensor(made.get(), tensor.dtype == DType::f32 ? MiopenApi::type_f32 : half,
                    static_cast<int>(tensor.rank()), as_ints(tensor.sizes).data(),
                    as_ints(tensor.strides).data());
    return made;
  }

  [[nodiscard]] Descriptor describe(const Convolution& given) const {
    Descriptor made = make(api_.create_convolution, api_.destroy_convolution);
    api_.set_windows(made.get(), static_cast<int>(given.strides.size()),
                     as_ints(given.padding_before).data(), as_ints(given.strides).data(),
                     as_ints(given.dilations).data(), MiopenApi::plain_convolution);
    api_.set_groups(made.get(), static_cast<int>(given.groups));
    api_.set_attribute(made.get(), MiopenApi::attribute_deterministic,
                       given.is_deterministic ? 1 : 0);
    return made;
  }

  [[nodiscard]] std::optional<Plan> plan_for(const Convolution& given,
                                             std::size_t most_workspace) const {
    const auto is_huge = [](const Array* tensor) { return tensor->numel() > INT32_MAX; };
    if (given.padding_before != given.padding_after ||
        std::ranges::any_of(tensors_of(given), is_huge)) {
      return std::nullopt;
    }
    Plan plan{.convolution = describe(given)};
    for (const Array* tensor : tensors_of(given)) {
      plan.tensors.push_back(describe(*tensor));
    }
    std::array<MiopenApi::Solution, 16> solutions{};
    std::size_t count = 0;
    const int status = api_.solutions[static_cast<std::size_t>(given.wanted)].status_of(
        handle_, plan.tensors[0].get(), plan.tensors[1].get(), plan.convolution.get(),
        plan.tensors[2].get(), solutions.size(), &count, solutions.data());
    // They come fastest first. Transforms would lose accuracy, and spread a NaN beyond its windows.
    for (const MiopenApi::Solution& each : std::span(solutions).first(status == 0 ? count : 0)) {
      if (each.algorithm != MiopenApi::algorithm_fft &&
          each.algorithm != MiopenApi::algorithm_winograd && each.workspace <= most_workspace) {
        plan.solution = each;
        return plan;
      }
    }
    return std::nullopt;
  }

  MiopenApi api_;
  MiopenApi::Handle handle_ = nullptr;
  /// With none for what MIOpen does not support.
  std::map<Signature, std::optional<Plan>> plans_;
};

}  // namespace

std::unique_ptr<Library> open_miopen() {
  return std::make_unique<Miopen>();
}

}  // namespace frit::runtime::gpu
