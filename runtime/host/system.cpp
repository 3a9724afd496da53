#include "runtime/host/system.hpp"

#include <cpuid.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <sstream>

#include "runtime/reject.hpp"

namespace gridfuse {
namespace {

constexpr int kMaxThreads = 1024;

void tighten(Quota& quota, const std::filesystem::path& group) {
  // "No limit" is the word "max", or -1, and a failed read leaves 0.
  std::int64_t time = 0;
  std::int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> time >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> time;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (time > 0 && period > 0) quota.cores = std::min(quota.cores, (time + period - 1) / period);
  for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
    std::int64_t bytes = 0;
    std::ifstream(group / name) >> bytes;
    if (bytes > 0) quota.bytes = std::min(quota.bytes, bytes);
  }
}

const Quota& ownQuota() {
  static const Quota quota = [] {
    std::string membership;
    std::ifstream file("/proc/self/cgroup");
    std::getline(file, membership, '\0');
    return readQuota(membership, "/sys/fs/cgroup");
  }();
  return quota;
}

}  // namespace

Quota readQuota(const std::string& membership, const std::filesystem::path& mount) {
  constexpr std::int64_t kNoLimit = std::numeric_limits<std::int64_t>::max();
  Quota quota{kNoLimit, kNoLimit};
  std::istringstream lines(membership);
  std::string number;
  std::string controllers;
  std::string path;
  while (std::getline(lines, number, ':') && std::getline(lines, controllers, ':') &&
         std::getline(lines, path)) {
    // In version 1 a folder of several controllers may list them in another order than this does,
    // but each has a link of its own name. Version 2 names none.
    const std::string listed = "," + controllers + ",";
    const char* name = listed.find(",cpu,") != std::string::npos      ? "cpu"
                       : listed.find(",memory,") != std::string::npos ? "memory"
                                                                      : "";
    if (*name == 0 && !controllers.empty()) continue;
    std::filesystem::path group = mount / name;
    tighten(quota, group);
    for (const auto& part : std::filesystem::path(path).relative_path()) {
      tighten(quota, group /= part);
    }
  }
  return quota;
}

std::string environment(const char* name) {
  const char* value = secure_getenv(name);
  return value != nullptr ? value : "";
}

Machine hostMachine() {
  const bool hasV3 = __builtin_cpu_supports("x86-64-v3") != 0;
  const bool hasV4 = __builtin_cpu_supports("x86-64-v4") != 0;
  const Machine best{DeviceKind::Cpu, hasV4 ? 64 : hasV3 ? 32 : 16};
  const std::string limit = environment("GRIDFUSE_HOST_ARCH");
  if (limit.empty()) return best;
  const auto* named = std::ranges::find(kHostMachines, limit, &Machine::arch);
  if (named == kHostMachines.end()) {
    reject(ErrorKind::Device, "GRIDFUSE_HOST_ARCH must be x86-64, x86-64-v3 or x86-64-v4");
  }
  return {DeviceKind::Cpu, std::min(named->vectorBytes, best.vectorBytes)};
}

std::string hostName() {
  constexpr unsigned kFirstBrandLeaf = 0x80000002;
  std::array<unsigned, 13> brand{};
  for (std::size_t k = 0; k < 3; ++k) {
    unsigned* words = &brand[4 * k];
    __get_cpuid(kFirstBrandLeaf + k, words, words + 1, words + 2, words + 3);
  }
  std::string name(reinterpret_cast<const char*>(brand.data()));
  name.erase(name.find_last_not_of(' ') + 1);
  return name.erase(0, name.find_first_not_of(' '));
}

int threadCount() {
  if (const std::string setting = environment("GRIDFUSE_THREADS"); !setting.empty()) {
    const std::string_view text(setting);
    int count = 0;
    const char* end = std::from_chars(text.begin(), text.end(), count).ptr;
    if (end != text.end() || count < 1 || count > kMaxThreads) {
      reject(ErrorKind::Device, "GRIDFUSE_THREADS is '{}', not a number from 1 to {}", text,
             kMaxThreads);
    }
    return count;
  }
  cpu_set_t allowed;
  const int cores =
      sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : kMaxThreads;
  return static_cast<int>(std::min<std::int64_t>(cores, ownQuota().cores));
}

std::int64_t memoryLimit() {
  static const std::int64_t limit = [] {
    struct sysinfo system{};
    sysinfo(&system);
    const auto all =
        static_cast<std::int64_t>((system.totalram + system.totalswap) * system.mem_unit);
    return std::min(all, ownQuota().bytes);
  }();
  return limit;
}

bool hasRoomFor(std::size_t bytes) {
  void* room = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return room != MAP_FAILED && munmap(room, bytes) == 0;
}

}  // namespace gridfuse
