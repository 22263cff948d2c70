// Threads and interruption. This is the only user of OpenMP.
#pragma once

#include <functional>

#include "runtime/evaluator.hpp"

namespace widenet {

// An OpenMP runtime ends the process when it cannot start a thread, so the count has a ceiling.
inline constexpr int kMaxThreads = 1024;

bool has_openmp();

// The threads that a call from this thread may use.
int num_threads();

// Sets the count for every calling thread, until OpenMP's own setter changes it for one of them.
void set_num_threads(int count);

// The threads worth waking for this much work, counted in nanoseconds on one core, roughly.
int threads_for(double nanoseconds);

// `hook` runs about ten times a second on each working thread, and stops the work by throwing.
void set_interrupt_hook(void (*hook)());
void poll_interrupt();

namespace detail {
void run_in_parallel(Index count, int threads, const std::function<void(Index, int)>& body);
}

// Calls body(task, thread) for each task below `count`, in any order, with thread < threads.
// The first exception stops the loop and reaches the caller. Interruption happens between tasks,
// so none should take much over a tenth of a second.
template <class Body>
void parallel_for(Index count, int threads, Body&& body) {
  if (threads > 1 && count > 1) return detail::run_in_parallel(count, threads, std::ref(body));
  for (Index task = 0; task < count; ++task) {
    if (task > 0) poll_interrupt();
    body(task, 0);
  }
}

// Calls body(range) over pieces of 0..count, for a loop whose items each take about this long.
template <class Body>
void parallel_ranges(Index count, double nanoseconds_each, Body&& body) {
  constexpr double kPieceNanoseconds = 3e4;
  const auto size = static_cast<Index>(kPieceNanoseconds / std::max(nanoseconds_each, 0.1)) + 1;
  parallel_for(ceil_div(count, size), threads_for(static_cast<double>(count) * nanoseconds_each),
               [&](Index task, int) { body(Range{0, count}.piece(task, size)); });
}

}  // namespace widenet
