#include "runtime/cpu/custom_calls.h"
#include "runtime/cpu/fft/fft.h"

namespace frit::runtime {
namespace {

void run(const ir::Call<Array>& call, std::span<const Array> results,
         const Microkernels& /*microkernels*/, int threads) {
  run_fft(call, results, threads);
}

void prepare(const ir::CustomCall& /*call*/, const Microkernels& /*microkernels*/) {}

}  // namespace

constinit const CustomCallLibrary frit_fft_library{run, prepare};

}  // namespace frit::runtime
