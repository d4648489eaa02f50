#include "runtime/gpu/libraries/fft.h"

#include <algorithm>
#include <list>

#include "ir/ops/primitives/vendors.h"
#include "runtime/gpu/libraries/libraries.h"

namespace frit::runtime::gpu {
namespace {

using Transform = ir::prim::VendorFft<Array>;

template <class Handle>
class Fft final : public Library {
 public:
  explicit Fft(const Platform& platform) : api_(platform) {}

  Answer run(const Work& work) override {
    const Transform given = ir::as<ir::prim::VendorFft>(work.call);
    const Plan& plan = plan_for(signature_of(work), given);
    if (plan.workspace > work.workspace.size()) {
      return plan.workspace;
    }
    api_.set_stream(plan.handle, work.stream);
    api_.set_workspace(plan.handle, work.workspace.data());
    std::byte* const result = work.results.front().data;
    if (given.is_real) {
      const auto& execute = given.is_inverse ? api_.to_real : api_.from_real;
      execute[precision_of(given)](plan.handle, given.rows.data, result);
    } else {
      api_.complex[precision_of(given)](plan.handle, given.rows.data, result,
                                        given.is_inverse ? Api::inverse : Api::forward);
    }
    return plan.workspace;
  }

 private:
  using Api = FftApi<Handle>;
  struct Plan {
    Signature signature;
    Handle handle{};
    std::size_t workspace = 0;
  };

  static std::size_t precision_of(const Transform& given) {
    return given.rows.dtype == DType::f64 ? 1 : 0;
  }

  /// The plans are in the order of their last use. The least recent makes room for a new one.
  const Plan& plan_for(Signature signature, const Transform& given) {
    if (const auto found = std::ranges::find(plans_, signature, &Plan::signature);
        found != plans_.end()) {
      plans_.splice(plans_.begin(), plans_, found);
      return plans_.front();
    }
    if (plans_.size() == most_plans) {
      std::ignore = api_.destroy.status_of(plans_.back().handle);
      plans_.pop_back();
    }
    Plan plan{std::move(signature)};
    api_.create(&plan.handle);
    try {
      const auto& real_type = given.is_inverse ? Api::to_real_type : Api::from_real_type;
      const int type = (given.is_real ? real_type : Api::complex_type)[precision_of(given)];
      typename Api::Size length = given.length.constant();
      api_.set_auto_allocation(plan.handle, 0);
      // With no embedding, the rows follow each other, and the strides are ignored.
      api_.make_plan(plan.handle, 1, &length, nullptr, 1, 0, nullptr, 1, 0, type,
                     given.rows.sizes[0], &plan.workspace);
    } catch (const Error&) {
      std::ignore = api_.destroy.status_of(plan.handle);
      throw;
    }
    return plans_.emplace_front(std::move(plan));
  }

  Api api_;
  std::list<Plan> plans_;
};

}  // namespace

std::unique_ptr<Library> open_fft(const Platform& platform) {
  if (platform.kind == Device::Kind::cuda) {
    return std::make_unique<Fft<int>>(platform);
  }
  return std::make_unique<Fft<struct FftHandle*>>(platform);
}

}  // namespace frit::runtime::gpu
