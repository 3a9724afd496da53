#include "runtime/host/jit_dump.hpp"

#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <filesystem>
#include <mutex>

#include "runtime/arrays/array.hpp"
#include "runtime/host/descriptor.hpp"
#include "runtime/host/system.hpp"
#include "runtime/reject.hpp"

// The format is in Linux's tools/perf/Documentation/jitdump-specification.txt.

namespace gridfuse {
namespace {

using Word = std::uint32_t;
using Long = std::uint64_t;

enum class Record : std::uint8_t { Code = 0, Lines = 2 };

template <class... Fields>
std::string packed(Fields... fields) {
  return (std::string(reinterpret_cast<const char*>(&fields), sizeof fields) + ...);
}

/// By CLOCK_MONOTONIC, as `perf record -k 1` counts.
Long now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

std::string fileHeader() {
  constexpr Word kMagic = 0x4A695444, kVersion = 1, kBytes = 40;
  return packed(kMagic, kVersion, kBytes, Word{EM_X86_64}, Word{0}, getpid(), now(), Long{0});
}

std::string record(Record kind, const std::string& body) {
  constexpr std::size_t kHeaderBytes = 16;
  return packed(static_cast<Word>(kind), static_cast<Word>(kHeaderBytes + body.size()), now()) +
         body;
}

std::string linesRecord(const KernelCode& code, Long start) {
  if (code.lines.empty()) return "";
  // perf looks for the source from wherever the report is made.
  std::error_code ignored;
  const std::string file = std::filesystem::absolute(code.file, ignored).string();
  std::string body = packed(start, Long{code.lines.size()});
  for (const KernelCode::Line& line : code.lines) {
    body += packed(start + line.offset, line.number, Word{0}) + file + '\0';
  }
  return record(Record::Lines, body);
}

std::string codeRecord(const KernelCode& code, std::string_view bytes, Long index) {
  const Long start = addressOf(bytes.data());
  std::string body = packed(getpid(), gettid(), start, start, Long{bytes.size()}, index);
  return record(Record::Code, (body + code.name + '\0').append(bytes));
}

}  // namespace

std::string perfFolder() { return environment("GRIDFUSE_PERF_DIR"); }

void announceToPerf(const KernelCode& code, const char* pages) {
  const std::string folder = perfFolder();
  if (folder.empty()) return;
  static constinit std::mutex mutex;
  static constinit pid_t writer = 0;  // a child of fork starts a file of its own
  static constinit Long count = 0;
  const std::lock_guard lock(mutex);

  const bool isFirst = writer != getpid();
  const std::string path = fmt::format("{}/jit-{}.dump", folder, getpid());
  if (isFirst) unlink(path.c_str());
  const int flags = O_RDWR | O_APPEND | O_CLOEXEC | O_NOFOLLOW | (isFirst ? O_CREAT | O_EXCL : 0);
  const Descriptor file(open(path.c_str(), flags, S_IRUSR | S_IWUSR));

  const auto loaded = std::string_view(pages, code.image.size()).substr(code.entry);
  std::string bytes = isFirst ? fileHeader() : "";
  bytes += linesRecord(code, addressOf(loaded.data()));
  bytes += codeRecord(code, loaded, count++);
  // perf learns of the file by seeing it mapped as code.
  if (file.get() < 0 || write(file.get(), bytes.data(), bytes.size()) != std::ssize(bytes) ||
      (isFirst &&
       mmap(nullptr, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, file.get(), 0) == MAP_FAILED)) {
    reject(ErrorKind::File, "cannot write {} for perf: {}", path,
           std::generic_category().message(errno));
  }
  writer = getpid();
}

}  // namespace gridfuse
