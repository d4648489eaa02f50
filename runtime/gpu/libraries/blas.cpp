#include "runtime/gpu/libraries/blas.h"

#include "ir/ops/primitives/vendors.h"

namespace frit::runtime::gpu {
namespace {

using Handle = BlasApi::Handle;

/// The library reads each matrix as its transpose, so it is asked for right' * left'.
struct Transposed {
  struct Operand {
    int form;
    const std::byte* data;
    int leading;
    std::int64_t stride;

    Operand(const BlasApi& api, const Matrices& matrices)
        : form(matrices.transposed ? api.transposed : api.as_is),
          data(matrices.data),
          leading(static_cast<int>(matrices.leading)),
          stride(matrices.batch_stride) {}
  };

  Transposed(const BlasApi& api, const Gemm& gemm)
      : a(api, gemm.right),
        b(api, gemm.left),
        m(static_cast<int>(gemm.columns)),
        n(static_cast<int>(gemm.rows)),
        k(static_cast<int>(gemm.depth)),
        batch(static_cast<int>(gemm.batch)) {}

  Operand a;
  Operand b;
  int m;
  int n;
  int k;
  int batch;
};

template <class Real>
void multiply_reals(const BlasApi& api, const BlasApi::Single& single,
                    const BlasApi::Batched& batched, Handle handle, const Gemm& gemm) {
  const Real one = 1;
  const Real zero = 0;
  const auto [a, b, m, n, k, batch] = Transposed(api, gemm);
  if (batch == 1) {
    single(handle, a.form, b.form, m, n, k, &one, a.data, a.leading, b.data, b.leading, &zero,
           gemm.result, m);
  } else {
    batched(handle, a.form, b.form, m, n, k, &one, a.data, a.leading, a.stride, b.data, b.leading,
            b.stride, &zero, gemm.result, m, gemm.result_stride, batch);
  }
}

int type_of(DType dtype) {
  switch (dtype) {
    case DType::f16:
      return BlasApi::type_f16;
    case DType::bf16:
      return BlasApi::type_bf16;
    case DType::i8:
      return BlasApi::type_i8;
    case DType::i32:
      return BlasApi::type_i32;
    default:
      return BlasApi::type_f32;
  }
}

/// The factors alpha and beta have the type of the sums.
template <class Sum>
bool multiply_mixed(const BlasApi& api, int sums, Handle handle, const Gemm& gemm) {
  const Sum one = 1;
  const Sum zero = 0;
  const auto [a, b, m, n, k, batch] = Transposed(api, gemm);
  const int in = type_of(gemm.dtype);
  const int out = type_of(gemm.result_dtype);
  const auto is_queued = [&](const auto& entry, auto... arguments) {
    const int status = entry.status_of(arguments..., sums, api.default_algorithm);
    if (status == api.not_supported || status == BlasApi::wrong_architecture) {
      return false;
    }
    entry.check(status);
    return true;
  };
  if (batch == 1) {
    return is_queued(api.single_mixed, handle, a.form, b.form, m, n, k, &one, a.data, in, a.leading,
                     b.data, in, b.leading, &zero, gemm.result, out, m);
  }
  return is_queued(api.batched_mixed, handle, a.form, b.form, m, n, k, &one, a.data, in, a.leading,
                   a.stride, b.data, in, b.leading, b.stride, &zero, gemm.result, out, m,
                   gemm.result_stride, batch);
}

/// Bytes are read four at a time.
bool is_in_words(const Matrices& bytes) {
  return (reinterpret_cast<std::intptr_t>(bytes.data) | bytes.leading | bytes.batch_stride) % 4 ==
         0;
}

}  // namespace

Handle Blas::handle_for(Stream stream, std::span<std::byte> workspace) {
  // A handle that keeps a workspace of its own must keep to one stream.
  Handle& handle = handles_[api_.set_workspace.exists() ? nullptr : stream];
  if (handle == nullptr) {
    Handle created = nullptr;
    api_.create(&created);
    if (api_.is_cuda()) {
      api_.cuda_set_math_mode(created, BlasApi::cuda_full_precision_sums);
    }
    handle = created;
  }
  // In this order, because setting the stream resets the workspace.
  api_.set_stream(handle, stream);
  if (api_.set_workspace.exists()) {
    api_.set_workspace(handle, workspace.data(), workspace.size());
  }
  return handle;
}

bool Blas::multiply(const Gemm& gemm, Stream stream) {
  Handle const handle = handle_for(stream, gemm.workspace);
  switch (gemm.dtype) {
    case DType::f32:
      multiply_reals<float>(api_, api_.single_f32, api_.batched_f32, handle, gemm);
      return true;
    case DType::f64:
      multiply_reals<double>(api_, api_.single_f64, api_.batched_f64, handle, gemm);
      return true;
    case DType::i8:
      return is_in_words(gemm.left) && is_in_words(gemm.right) &&
             multiply_mixed<std::int32_t>(api_, api_.sums_i32, handle, gemm);
    default:
      return multiply_mixed<float>(api_, api_.sums_f32, handle, gemm);
  }
}

Answer Blas::solve_triangles(const Work& work) {
  const auto given = ir::as<ir::prim::VendorLinalg>(work.call);
  const ColumnMajor a{given.other.value()};
  const ColumnMajor b{work.results.front()};
  const int triangle = given.options[0] == 'U' ? api_.upper : api_.lower;
  const int diagonal = given.options[1] == 'U' ? api_.unit_diagonal : api_.stored_diagonal;
  // A real routine reads only the first part.
  alignas(16) const std::array<float, 2> one_f32{1, 0};
  alignas(16) const std::array<double, 2> one_f64{1, 0};
  const void* const one =
      b.array.dtype == DType::f32 ? static_cast<const void*>(&one_f32) : &one_f64;
  Handle const handle = handle_for(work.stream, work.workspace);
  for (std::int64_t index = 0; index < b.count(); ++index) {
    api_.trsm[b.type()](handle, api_.left_side, triangle, api_.as_is, diagonal, b.rows(),
                        b.columns(), one, a.at(index), a.rows(), b.at(index), b.rows());
  }
  return 0;
}

}  // namespace frit::runtime::gpu
