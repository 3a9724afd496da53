#include "runtime/host/host_code.hpp"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>
#include <system_error>

#include "runtime/host/jit_dump.hpp"
#include "runtime/host/routines.hpp"
#include "runtime/reject.hpp"

namespace gridfuse {
namespace {

void requireInside(const KernelCode& code, std::int64_t offset, std::int64_t bytes) {
  if (offset < 0 || offset > std::ssize(code.image) - bytes) {
    reject(ErrorKind::File, "the code of kernel {} is damaged", code.name);
  }
}

[[noreturn]] void throwSystemError(const char* action) {
  const int cause = errno;
  reject(cause == ENOMEM ? ErrorKind::Memory : ErrorKind::Device, "cannot {}: {}", action,
         std::generic_category().message(cause));
}

}  // namespace

void HostCode::Unmap::operator()(char* pages) const { munmap(pages, bytes); }

HostCode::HostCode(const KernelCode& code) : pages_(nullptr, Unmap{code.image.size()}) {
  requireInside(code, code.entry, 1);
  const std::size_t bytes = code.image.size();
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throwSystemError("allocate memory for a kernel's code");
  pages_.reset(static_cast<char*>(pages));

  std::memcpy(pages, code.image.data(), bytes);
  for (const KernelCode::Import& import : code.imports) {
    const HostRoutine routine = findHostRoutine(import.name);
    if (routine == nullptr) {
      reject(ErrorKind::File,
             "kernel {} needs the routine {}, which this version of gridfuse lacks", code.name,
             import.name);
    }
    requireInside(code, import.offset, sizeof routine);
    std::memcpy(pages_.get() + import.offset, &routine, sizeof routine);
  }
  if (mprotect(pages, bytes, PROT_READ | PROT_EXEC) != 0) {
    throwSystemError("make a kernel's code executable");
  }
  entry_ = reinterpret_cast<KernelCode::HostEntry>(pages_.get() + code.entry);
  announceToPerf(code, pages_.get());
}

}  // namespace gridfuse
