#pragma once

#include <xmmintrin.h>

#include <array>
#include <cstdint>
#include <filesystem>
#include <string>

#include "ir/machine.hpp"

namespace gridfuse {

/// Empty if the variable is not set, or the process has more rights than its user.
std::string environment(const char* name);

/// The widest first.
inline constexpr std::array kHostMachines{
    Machine{DeviceKind::Cpu, 64}, Machine{DeviceKind::Cpu, 32}, Machine{DeviceKind::Cpu, 16}};
Machine hostMachine();
std::string hostName();

/// GRIDFUSE_THREADS, or the cores that affinity and the control group's quota allow.
int threadCount();
/// Physical memory and swap, or the control group's limit if that is less.
std::int64_t memoryLimit();

/// Whether a cap on address space, if there is one, allows this much more.
bool hasRoomFor(std::size_t bytes);

/// What a process's control groups allow, of either version. Without a limit, the largest value.
struct Quota {
  std::int64_t cores, bytes;
};
/// `membership` is the text of /proc/self/cgroup.
Quota readQuota(const std::string& membership, const std::filesystem::path& mount);

/// Rounds to nearest, keeps subnormals and traps nothing, whatever another library has set.
class DefaultFloatMode {
 public:
  DefaultFloatMode() : saved_(_mm_getcsr()) {
    if (differs()) _mm_setcsr(kDefault);
  }
  ~DefaultFloatMode() {
    if (differs()) _mm_setcsr(saved_);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

 private:
  static constexpr unsigned kDefault = _MM_MASK_MASK;
  [[nodiscard]] bool differs() const { return (saved_ & ~_MM_EXCEPT_MASK) != kDefault; }

  unsigned saved_;
};

}  // namespace gridfuse
