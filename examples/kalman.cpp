// A Kalman filter that tracks a point in the plane. It is written twice: with frit's scan, which
// compiles to one kernel, and with Eigen's fixed-size matrices. The two are compared and timed.

#include <frit/frit.h>

#include <Eigen/Dense>
#include <algorithm>
#include <chrono>
#include <iostream>
#include <limits>
#include <tuple>

namespace {

using frit::DType;
using frit::Tensor;

/// The state is a position and a velocity, of which a reading shows the position.
constexpr int states = 4;
constexpr int observed = 2;
constexpr int steps = 20'000;
constexpr double process_noise = 0.01;

/// Gives the estimate of the state after each reading.
Tensor filter(const Tensor& transition, const Tensor& observation, const Tensor& readings) {
  using State = std::tuple<Tensor, Tensor>;
  const auto step = [&](const State& state, const Tensor& reading) {
    auto [mean, covariance] = state;
    mean = matmul(transition, mean);
    covariance = matmul(matmul(transition, covariance), transpose(transition, 0, 1)) +
                 process_noise * frit::eye(states, DType::f64);

    const Tensor seen = matmul(observation, covariance);
    const Tensor innovation =
        matmul(seen, transpose(observation, 0, 1)) + frit::eye(observed, DType::f64);
    const Tensor gain = transpose(frit::linalg::solve(innovation, seen), 0, 1);
    mean = mean + matmul(gain, reading - matmul(observation, mean));
    return std::pair(State(mean, covariance - matmul(gain, seen)), mean);
  };
  const State first(frit::zeros({states}, DType::f64), frit::eye(states, DType::f64));
  return frit::scan(step, first, readings).second;
}

template <int rows, int columns>
using Matrix = Eigen::Matrix<double, rows, columns>;
/// A view of a tensor's elements.
template <int rows, int columns>
using RowMajor = Eigen::Matrix<double, rows, columns, Eigen::RowMajor>;
template <int rows, int columns>
using Rows = Eigen::Map<const RowMajor<rows, columns>>;

Tensor filter_with_eigen(const Tensor& given_transition, const Tensor& given_observation,
                         const Tensor& given_readings) {
  const Matrix<states, states> transition =
      Rows<states, states>(given_transition.data<const double>());
  const Matrix<observed, states> observation =
      Rows<observed, states>(given_observation.data<const double>());
  const Rows<Eigen::Dynamic, observed> readings(given_readings.data<const double>(), steps,
                                                observed);
  Tensor result = frit::empty({steps, states}, DType::f64);
  Eigen::Map<RowMajor<Eigen::Dynamic, states>> means(result.data<double>(), steps, states);

  Matrix<states, 1> mean = Matrix<states, 1>::Zero();
  Matrix<states, states> covariance = Matrix<states, states>::Identity();
  for (int step = 0; step < steps; ++step) {
    mean = transition * mean;
    covariance = transition * covariance * transition.transpose() +
                 process_noise * Matrix<states, states>::Identity();

    const Matrix<observed, states> seen = observation * covariance;
    const Matrix<observed, observed> innovation =
        seen * observation.transpose() + Matrix<observed, observed>::Identity();
    // For so small a matrix, Eigen's inverse is much faster than its solvers.
    const Matrix<states, observed> gain = (innovation.inverse() * seen).transpose();
    mean += gain * (readings.row(step).transpose() - observation * mean);
    covariance -= gain * seen;
    means.row(step) = mean;
  }
  return result;
}

double nanoseconds_a_step(const auto& function) {
  using Clock = std::chrono::steady_clock;
  constexpr int calls = 30;
  std::chrono::duration<double, std::nano> best(std::numeric_limits<double>::infinity());
  for (int call = 0; call < calls; ++call) {
    const Clock::time_point start = Clock::now();
    function();
    best = std::min<decltype(best)>(best, Clock::now() - start);
  }
  return best.count() / steps;
}

}  // namespace

int main() try {
  frit::manual_seed(0);
  const Tensor transition =
      frit::tensor<double>({1, 0, 0.1, 0, 0, 1, 0, 0.1, 0, 0, 1, 0, 0, 0, 0, 1}, {states, states});
  const Tensor observation = frit::eye(observed, states, DType::f64);
  const Tensor readings = frit::randn({steps, observed}, DType::f64);

  const auto compiled = frit::compile(filter);
  const auto with_frit = [&] { return compiled(transition, observation, readings); };
  const auto with_eigen = [&] { return filter_with_eigen(transition, observation, readings); };
  const double difference = amax(abs(with_frit() - with_eigen())).item<double>();

  const frit::Stats stats = compiled.stats();
  std::cout.precision(3);
  std::cout << "largest difference  " << difference << '\n'
            << "compile             " << 1e3 * stats.compile_seconds << " ms, into "
            << stats.kernels << " kernel(s)\n"
            << "frit                " << nanoseconds_a_step(with_frit) << " ns a step\n"
            << "Eigen               " << nanoseconds_a_step(with_eigen) << " ns a step\n";
  return difference < 1e-10 ? 0 : 1;
} catch (const frit::Error& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
