#pragma once

#include <functional>

// The threads that share a caller's work. They are OpenMP's, so that frit and PyTorch use one pool.
namespace frit::runtime {

constexpr int largest_team = 256;

/// How many threads may take part in a job that this thread starts now. A count of 0 stands for
/// OpenMP's own, within the process's CPU quota. It is 1 in a forked child and inside a job.
int team_size(int threads);

/// Calls `job(0)` on this thread, and `job(n)` on thread n of the team if that thread is ready in
/// time. Any one call must therefore be able to do all of the work. `job` must not throw.
void run_on_team(int threads, const std::function<void(int)>& job);

/// Whether this thread holds its team, so that a job is much cheaper to start.
bool holds_team();

/// Calls `step` on this thread until it returns false. Once the steps have run a few jobs, the rest
/// run inside one OpenMP region, whose threads wait for further jobs. That spares each job a fork
/// and a join. A step must not run users' code, which might fork or open a region of its own.
void hold_team(int threads, const std::function<bool()>& step);

}  // namespace frit::runtime
