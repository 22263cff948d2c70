#include "runtime/buffer.hpp"

#include <cstring>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace widenet {

std::unique_ptr<std::byte[]> zeroed_bytes(std::size_t count) {
  auto bytes = std::unique_ptr<std::byte[]>(new std::byte[count]);
#ifdef __linux__
  // As numpy does for large arrays: faulting in small pages takes longer than filling them.
  constexpr std::size_t kHugePage = 2 << 20;
  void* start = bytes.get();
  if (std::size_t space = count; std::align(kHugePage, kHugePage, start, space)) {
    madvise(start, space / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
#endif
  std::memset(bytes.get(), 0, count);
  return bytes;
}

}  // namespace widenet
