// A GPU's table of library calls: which library serves each primitive.

#include "runtime/gpu/libraries/libraries.h"

#include "ir/ops/primitives/vendors.h"
#include "runtime/gpu/libraries/blas.h"

namespace frit::runtime::gpu {

namespace prim = ir::prim;

Libraries::Libraries(Platform platform) : platform_(platform) {}
Libraries::~Libraries() = default;

Blas& Libraries::blas() {
  if (blas_ == nullptr) {
    blas_ = std::make_unique<Blas>(platform_);
  }
  return *blas_;
}

Library* Libraries::for_networks() {
  if (!for_networks_) {
    try {
      for_networks_ = platform_.kind == Device::Kind::cuda ? open_cudnn() : open_miopen();
    } catch (const Error&) {
      for_networks_ = nullptr;
    }
  }
  return for_networks_->get();
}

bool Libraries::multiply(const Gemm& gemm, Stream stream) {
  return blas().multiply(gemm, stream);
}

Answer Libraries::run(const Work& work) {
  const auto in = [&](std::unique_ptr<Library>& library, auto open) {
    if (library == nullptr) {
      library = open(platform_);
    }
    return library->run(work);
  };
  if (const auto linalg = ir::match<prim::VendorLinalg>(work.call)) {
    return linalg->routine == "trsm" ? blas().solve_triangles(work) : in(solver_, open_solver);
  }
  if (ir::kind_of(work.call) == prim::Kind::vendor_fft) {
    return in(fft_, open_fft);
  }
  Library* const library = for_networks();
  return library != nullptr ? library->run(work) : std::nullopt;
}

}  // namespace frit::runtime::gpu
