// A process may exit while another of its threads is in the library, so no static is destroyed:
// neither ours nor LLVM's. The link sends here every request to destroy one at exit.

// NOLINTNEXTLINE(readability-identifier-naming, bugprone-reserved-identifier): the linker fixes it
extern "C" int __wrap___cxa_atexit(void (* /*destroy*/)(void*), void* /*object*/,
                                   void* /*library*/) {
  return 0;
}
