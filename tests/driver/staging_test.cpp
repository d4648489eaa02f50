// Uploads inside a graph capture of the user's, during which no memory may be pinned.

#include <frit/frit.h>

#include <array>

#include "driver/gpus.h"
#include "driver/mock/machine.h"
#include "frontend/dispatch/access.h"
#include "runtime/gpu/context.h"
#include "support/tensors.h"

namespace frit::testing {
namespace {

using runtime::gpu::Staging;

TEST_CASE("captured uploads pin no memory, and each replays its own bytes" *
          doctest::skip(has_real_gpu())) {
  const Device gpu = mock_gpus().front();
  runtime::gpu::Driver& driver = runtime::gpu::Context::of(gpu).driver();
  const auto allocations = [&] { return MockMachine::of(gpu.kind()).calls("HostAlloc"); };
  Staging& staging = runtime::gpu::Context::of(gpu).staging();
  const runtime::gpu::Stream stream = driver.create_stream();
  const Tensor target = zeros({Staging::slot_bytes}, DType::u8).to(gpu);
  std::byte* const memory = frontend::array_of(target).data;
  synchronize(gpu);

  const int before = allocations();
  driver.begin_capture(stream);
  std::vector<double> expected;
  for (int number = 0; number < 1000; ++number) {
    staging.upload(memory + number, std::array{static_cast<std::byte>(number)}, stream, true);
    expected.push_back(number % 256);
  }
  const runtime::gpu::Graph graph = driver.end_capture(stream);

  const std::vector<std::byte> slot(Staging::slot_bytes);
  const auto capture = [&](std::size_t bytes) {
    for (std::size_t done = 0; done < bytes; done += slot.size()) {
      staging.upload(memory, slot, stream, true);
    }
  };
  driver.begin_capture(stream);
  check_error(Error::Kind::resource, "before the capture",
              [&] { capture(4 * Staging::capture_bytes); });
  driver.destroy_graph(driver.end_capture(stream));
  CHECK_EQ(allocations(), before);

  // An upload outside a capture makes room again.
  staging.upload(memory, slot, stream, false);
  driver.begin_capture(stream);
  capture(Staging::capture_bytes);
  driver.destroy_graph(driver.end_capture(stream));

  driver.launch_graph(graph, stream);
  synchronize(gpu);
  driver.destroy_graph(graph);
  check_values(narrow(target.to("cpu"), 0, 0, 1000), {1000}, expected);
}

}  // namespace
}  // namespace frit::testing
