// Attention and convolution in cuDNN.

#include <map>

#include "ir/ops/primitives/primitives.h"
#include "runtime/gpu/libraries/cudnn_attention.h"
#include "runtime/gpu/libraries/libraries.h"

namespace frit::runtime::gpu {
namespace cudnn {
namespace {

class Cudnn final : public Library {
 public:
  Cudnn() { api_.create(&handle_); }

  Answer run(const Work& work) override {
    const bool is_attention = ir::kind_of(work.call) == ir::prim::Kind::vendor_attention;
    const auto convolution = is_attention ? std::nullopt : Convolution::of(work);
    if (is_attention ? !is_sound_attention(work, api_.version()) : !convolution) {
      return std::nullopt;
    }
    Signature signature = signature_of(work);
    auto entry = plans_.find(signature);
    if (entry == plans_.end()) {
      // A CUDA graph may hold the kernels of any plan, so none can make room for another.
      if (plans_.size() == most_plans) {
        return std::nullopt;
      }
      entry = plans_.emplace(std::move(signature), plan_for(work, convolution)).first;
    }
    const std::optional<Plan>& plan = entry->second;
    if (!plan || plan->workspace > work.workspace.size()) {
      return plan ? Answer(plan->workspace) : std::nullopt;
    }
    api_.set_stream(handle_, work.stream);
    const int status = plan->graph.execute(handle_, plan->descriptor,
                                           addresses_of(work, convolution), work.workspace.data());
    if (status >= STATUS_NOT_SUPPORTED && status < STATUS_INTERNAL_ERROR) {
      return std::nullopt;
    }
    api_.execute.check(status);
    return plan->workspace;
  }

 private:
  struct Plan {
    Graph graph;
    Descriptor descriptor;
    std::size_t workspace;
  };

  static std::vector<std::byte*> addresses_of(const Work& work,
                                              const std::optional<Convolution>& convolution) {
    if (convolution) {
      return {convolution->images.data, convolution->filters.data, convolution->maps.data};
    }
    std::vector<std::byte*> addresses;
    for (const std::vector<Array>* arrays : {&work.call.operands, &work.results}) {
      std::ranges::transform(*arrays, std::back_inserter(addresses), &Array::data);
    }
    return addresses;
  }

  /// cuDNN may refuse at any step, with any status, what it does not support.
  [[nodiscard]] std::optional<Plan> plan_for(const Work& work,
                                             const std::optional<Convolution>& convolution) const {
    try {
      Graph graph(api_);
      convolution ? graph.convolution(*convolution) : add_attention(graph, work);
      const Demands demands{.allows_tensor_cores = work.call.operands[0].dtype != DType::f32,
                            .is_deterministic = convolution && convolution->is_deterministic};
      for (const Descriptor& configuration : graph.configurations(handle_, demands)) {
        Descriptor plan(api_, BACKEND_EXECUTION_PLAN_DESCRIPTOR);
        plan.set(ATTR_EXECUTION_PLAN_HANDLE, TYPE_HANDLE, handle_)
            .set(ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
        if (api_.finalize.status_of(plan.handle()) != 0) {
          continue;
        }
        std::int64_t own = 0;
        plan.get(ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, TYPE_INT64, 1, &own);
        const std::size_t workspace = graph.temporary_bytes() + own;
        if (workspace <= most_workspace_for(work)) {
          return Plan{std::move(graph), std::move(plan), workspace};
        }
      }
      return std::nullopt;
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  Api api_;
  Api::Handle handle_ = nullptr;
  /// With none for what cuDNN does not support.
  std::map<Signature, std::optional<Plan>> plans_;
};

}  // namespace
}  // namespace cudnn

std::unique_ptr<Library> open_cudnn() {
  return std::make_unique<cudnn::Cudnn>();
}

}  // namespace frit::runtime::gpu
