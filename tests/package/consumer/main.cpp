#include <frit/frit.h>

#include <iostream>

int main() {
  auto gate = frit::compile([](frit::Tensor x) {
    auto halves = frit::unsafe_chunk(x, 2, -1);
    return frit::silu(halves[0]) * halves[1];
  });
  const frit::Report report = frit::compare(gate, frit::randn({8, 64}));
  std::cout << "frit " << frit::version() << '\n' << report;
  return report.ok() && gate.stats().compiles == 1 ? 0 : 1;
}
