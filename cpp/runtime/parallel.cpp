#include "runtime/parallel.hpp"

#include <atomic>
#include <chrono>
#include <exception>
#include <stdexcept>
#include <string>

#ifdef _OPENMP
#include <omp.h>
#ifdef __linux__
#include <pthread.h>
#endif
#endif

namespace widenet {
namespace {

std::atomic<void (*)()> interrupt_hook{nullptr};

#ifdef _OPENMP
// OpenMP keeps a count for each thread, and threadpoolctl sets that one. To reach every thread,
// set_num_threads leaves a request that each thread adopts at its next call.
std::atomic<int> requested_threads{0};
thread_local int adopted_threads = 0;
const int startup_threads = omp_get_max_threads();

#if defined(__linux__) && !defined(KMP_VERSION_MAJOR)
// A forked child would wait for ever on libgomp's workers, which it does not inherit. Dismissing
// the forking thread's workers first lets both processes start new ones. LLVM's runtime, which
// defines the KMP macros, has its own fork handlers.
[[maybe_unused]] const int fork_handler =
    pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
#endif
#endif

}  // namespace

bool has_openmp() {
#ifdef _OPENMP
  return true;
#else
  return false;
#endif
}

int num_threads() {
#ifdef _OPENMP
  const int requested = requested_threads.load();
  if (requested != adopted_threads) {
    const int current = omp_get_max_threads();
    const bool has_own_count = current != startup_threads && current != adopted_threads;
    if (!has_own_count) omp_set_num_threads(requested);
    adopted_threads = requested;
  }
  return std::min(omp_get_max_threads(), kMaxThreads);
#else
  return 1;
#endif
}

void set_num_threads(int count) {
  if (count < 1 || count > kMaxThreads) {
    throw std::invalid_argument("the number of threads must be from 1 to " +
                                std::to_string(kMaxThreads));
  }
#ifdef _OPENMP
  requested_threads = adopted_threads = count;
  omp_set_num_threads(count);
#endif
}

int threads_for(double nanoseconds) {
  constexpr double kWorthOneThread = 1e4;
  if (nanoseconds < 2 * kWorthOneThread) return 1;
  return static_cast<int>(std::min<double>(num_threads(), nanoseconds / kWorthOneThread));
}

void set_interrupt_hook(void (*hook)()) { interrupt_hook = hook; }

void poll_interrupt() {
  using Clock = std::chrono::steady_clock;
  thread_local Clock::time_point next_poll;
  const auto now = Clock::now();
  if (now < next_poll) return;
  next_poll = now + std::chrono::milliseconds(100);
  if (const auto hook = interrupt_hook.load()) hook();
}

void detail::run_in_parallel(Index count, [[maybe_unused]] int threads,
                             const std::function<void(Index, int)>& body) {
  std::atomic<Index> next_task{0};
  std::atomic<int> next_thread{0};
  std::atomic<bool> failed{false};
  std::exception_ptr failure;
#ifdef _OPENMP
#pragma omp parallel num_threads(threads)
#endif
  try {
    const int thread = next_thread++;
    for (Index task = next_task++; task < count && !failed; task = next_task++) {
      body(task, thread);
      poll_interrupt();
    }
  } catch (...) {
    if (!failed.exchange(true)) failure = std::current_exception();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace widenet
