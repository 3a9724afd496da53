#include "runtime/api/guard.hpp"

#include <cstdio>
#include <cstring>
#include <new>

#include "runtime/reject.hpp"

namespace gridfuse {
namespace {

// Not a string, which could not be set without memory, or after the thread's destructors have run.
thread_local char lastError[8192];

gridfuse_status report(ErrorKind kind, const char* prefix, const char* text) {
  const int length = std::snprintf(lastError, sizeof lastError, "%s%s", prefix, text);
  char* last = lastError + std::strlen(lastError);
  if (last < lastError + length) {
    // Never end inside a character.
    do {
      --last;
    } while ((*last & 0xc0) == 0x80 && last != lastError);
  }
  *last = '\0';
  return static_cast<gridfuse_status>(static_cast<int>(kind) + 1);
}

static_assert(static_cast<int>(ErrorKind::Internal) + 1 == GRIDFUSE_INTERNAL_ERROR);

}  // namespace

gridfuse_status reportException() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return report(error.kind(), "", error.what());
  } catch (const std::bad_alloc&) {
    return report(ErrorKind::Memory, "error: ", "out of memory");
  } catch (const std::exception& error) {
    return report(ErrorKind::Internal, "error: a fault in gridfuse: ", error.what());
  } catch (...) {
    return report(ErrorKind::Internal, "error: ", "an unknown exception");
  }
}

void nullPointer(const char* name) { reject(ErrorKind::Call, "`{}` is a null pointer", name); }

}  // namespace gridfuse

const char* gridfuse_last_error() { return gridfuse::lastError; }
