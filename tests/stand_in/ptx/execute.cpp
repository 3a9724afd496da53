#include <fmt/core.h>

#include <cstring>

#include "tests/stand_in/failure.hpp"
#include "tests/stand_in/ptx/coherence.hpp"
#include "tests/stand_in/ptx/program.hpp"

namespace gridfuse::stand_in {
namespace {

using Kind = Instruction::Kind;

constexpr std::size_t kWarpLanes = 32;
/// A cooperative launch that makes no progress for this many turns is stuck.
constexpr int kMaxIdleTurns = 20'000;

struct Thread {
  enum class State : std::uint8_t { Ready, AtShuffle, AtBarrier, Done };

  State state = State::Ready;
  /// While the thread waits, what it waits at.
  const Instruction* next = nullptr;
  std::vector<const Instruction*> returns;
  std::vector<Bits> registers;
  std::vector<std::byte> local;
};
using State = Thread::State;

struct Touched {
  DeviceMemory::Region region;
  Coherence::Mark* marks = nullptr;
};

/// What the blocks of a launch share.
struct Launch {
  const Program& program;
  const Program::Entry& entry;
  const LaunchShape& shape;
  DeviceMemory& memory;
  std::vector<std::byte> parameter;
  /// The allocation that each instruction touched last.
  std::vector<Touched> touched;
  Coherence coherence;
  int idleTurns = 0;
};

template <class T>
Bits loadAs(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return static_cast<Bits>(value);
}

Bits loadElement(Type type, const std::byte* from) {
  switch (type) {
    case Type::I8: return loadAs<std::int8_t>(from);
    case Type::I16: return loadAs<std::int16_t>(from);
    case Type::I32: return loadAs<std::int32_t>(from);
    case Type::U32: return loadAs<std::uint32_t>(from);
    case Type::U64: return loadAs<std::uint64_t>(from);
    default: return Scalar::load(type, from).bits;
  }
}

/// Runs each warp as far as it can go before the next starts, so a missing barrier shows.
class Block {
 public:
  explicit Block(Launch& launch) : launch_(launch), threads_(launch.shape.threads) {
    for (Thread& thread : threads_) {
      thread.registers = launch.program.registers;
      thread.registers[kThread] = &thread - threads_.data();
      thread.registers[kThreads] = launch.shape.threads;
      thread.registers[kBlocks] = launch.shape.blocks;
      thread.local.assign(launch.program.localBytes, kPoison);
    }
  }

  void start(unsigned number) {
    backwards_ = number % 2 == 1;
    shared_.assign(launch_.shape.sharedBytes, kPoison);
    for (Thread& thread : threads_) {
      thread.state = State::Ready;
      thread.next = &launch_.program.code[launch_.entry.start];
      thread.registers[kBlock] = number;
    }
  }

  /// Runs up to the next barrier, or less far if a thread polls. Returns whether there is more to
  /// do.
  bool advance() {
    const std::size_t warps = (threads_.size() + kWarpLanes - 1) / kWarpLanes;
    for (std::size_t i = 0; i < warps; ++i) {
      const std::span rest = std::span(threads_).subspan(inOrder(i, warps) * kWarpLanes);
      advanceWarp(rest.first(std::min(kWarpLanes, rest.size())));
    }
    if (anyIs(threads_, State::Ready)) return true;
    if (!anyIs(threads_, State::AtBarrier)) return false;
    const Instruction& barrier = meetingPoint(threads_);
    const bool any = std::ranges::any_of(threads_, [&](const Thread& thread) {
      return (thread.registers[barrier.inputs[0]] & 1) != 0;
    });
    for (Thread& thread : threads_) resume(thread, any ? 1 : 0);
    launch_.idleTurns = 0;
    return true;
  }

 private:
  [[nodiscard]] std::size_t inOrder(std::size_t i, std::size_t count) const {
    return backwards_ ? count - 1 - i : i;
  }

  static bool anyIs(std::span<const Thread> threads, State state) {
    return std::ranges::find(threads, state, &Thread::state) != threads.end();
  }

  static const Instruction& meetingPoint(std::span<const Thread> threads) {
    for (const Thread& thread : threads) {
      if (thread.next == threads[0].next) continue;
      throw Failure{CUDA_ERROR_ILLEGAL_INSTRUCTION,
                    fmt::format("threads that should meet are at PTX lines {} and {}",
                                threads[0].next->line, thread.next->line)};
    }
    return *threads[0].next;
  }

  static void resume(Thread& thread, Bits result) {
    thread.registers[thread.next++->output] = result;
    thread.state = State::Ready;
  }

  void advanceWarp(std::span<Thread> warp) {
    while (true) {
      for (std::size_t i = 0; i < warp.size(); ++i) {
        Thread& thread = warp[inOrder(i, warp.size())];
        if (thread.state == State::Ready) thread.state = run(thread);
      }
      if (anyIs(warp, State::Ready) || !anyIs(warp, State::AtShuffle)) return;
      const Instruction& shuffle = meetingPoint(warp);
      std::array<Bits, kWarpLanes> values{};
      for (std::size_t i = 0; i < warp.size(); ++i) {
        Bits source = shuffle.compute(shuffle, i, warp[i].registers[shuffle.inputs[1]], 0, 0);
        if (source >= kWarpLanes) source = i;
        values[i] = source < warp.size() ? warp[source].registers[shuffle.inputs[0]] : ~Bits{0};
      }
      for (std::size_t i = 0; i < warp.size(); ++i) resume(warp[i], values[i]);
    }
  }

  State run(Thread& thread) {
    try {
      return runUntilBlocked(thread);
    } catch (Failure& failure) {
      failure.reason += fmt::format(" (PTX line {}, block {}, thread {})", thread.next->line,
                                    thread.registers[kBlock], thread.registers[kThread]);
      throw;
    }
  }

  State runUntilBlocked(Thread& thread) {
    Bits* const registers = thread.registers.data();
    const Instruction* const code = launch_.program.code.data();
    for (const Instruction* next = thread.next;;) {
      const Instruction& now = *next++;
      if (((registers[now.guard] & 1) != 0) == now.skipWhen) continue;
      const auto input = [&](int position) { return registers[now.inputs[position]]; };
      if (now.kind == Kind::Compute) [[likely]] {
        registers[now.output] = now.compute(now, input(0), input(1), input(2), input(3));
        continue;
      }
      thread.next = &now;
      switch (now.kind) {
        case Kind::Compute: break;
        case Kind::Load: registers[now.output] = loadElement(now.type, locate(thread, now)); break;
        case Kind::Store: Scalar{now.type, input(1)}.store(locate(thread, now)); break;
        case Kind::Atomic: {
          std::byte* element = locate(thread, now);
          const Bits old = loadElement(now.type, element);
          Scalar{now.type, now.compute(now, old, input(1), input(2), 0)}.store(element);
          registers[now.output] = old;
          break;
        }
        case Kind::Call: thread.returns.push_back(next); [[fallthrough]];
        case Kind::Jump:
          next = code + now.offset;
          // This loop may be waiting for another block.
          if (launch_.shape.cooperative && next <= &now) {
            thread.next = next;
            return State::Ready;
          }
          break;
        case Kind::Return:
          if (thread.returns.empty()) return State::Done;
          next = thread.returns.back();
          thread.returns.pop_back();
          break;
        case Kind::Shuffle: return State::AtShuffle;
        case Kind::Barrier: return State::AtBarrier;
      }
    }
  }

  std::byte* locate(Thread& thread, const Instruction& access) {
    Bits address = thread.registers[access.inputs[0]] + access.offset;
    require((address & (access.alignment - 1U)) == 0, "a misaligned access",
            CUDA_ERROR_MISALIGNED_ADDRESS);
    const std::size_t size = bytesOf(access.type);
    if (access.space == Space::Global) {
      auto& [region, marks] = launch_.touched[&access - launch_.program.code.data()];
      if (!region.contains(address, size)) {
        region = launch_.memory.find(address, size, access.kind != Kind::Store && size == 4);
        marks = launch_.coherence.marksOf(region);
      }
      Coherence::note(access, thread.registers[kBlock], marks[address - region.start]);
      return region.at(address);
    }
    address = static_cast<std::uint32_t>(address);
    const DeviceMemory::Region region =
        access.space == Space::Shared ? DeviceMemory::Region{0, shared_}
        : address < kLocalStart       ? DeviceMemory::Region{0, launch_.parameter}
                                      : DeviceMemory::Region{kLocalStart, thread.local};
    require(region.contains(address, size), "an access outside shared, local or parameter memory",
            CUDA_ERROR_ILLEGAL_ADDRESS);
    return region.at(address);
  }

  Launch& launch_;
  std::vector<Thread> threads_;
  std::vector<std::byte> shared_;
  bool backwards_ = false;
};

void runTogether(Launch& launch) {
  std::vector<Block> blocks(launch.shape.blocks, Block(launch));
  std::vector<Block*> running;
  for (Block& block : blocks) {
    block.start(running.size());
    running.push_back(&block);
  }
  // Each block gets far ahead of the next, so a missing wait for all blocks shows.
  const auto finishes = [](Block* block) {
    for (int turn = 0; turn < 64; ++turn) {
      if (!block->advance()) return true;
    }
    return false;
  };
  while (!running.empty()) {
    std::erase_if(running, finishes);
    require(++launch.idleTurns < kMaxIdleTurns, "the blocks wait for each other for ever",
            CUDA_ERROR_LAUNCH_TIMEOUT);
  }
}

void runInTurn(Launch& launch) {
  Block block(launch);
  // Nothing may depend on the order of blocks, so start from the middle.
  const unsigned count = launch.shape.blocks;
  for (unsigned i = 0; i < count; ++i) {
    block.start((i + count / 2) % count);
    while (block.advance()) {
    }
  }
}

}  // namespace

void execute(const Program& program, const Program::Entry& entry, const LaunchShape& shape,
             const void* parameter, DeviceMemory& memory) {
  const auto* bytes = static_cast<const std::byte*>(parameter);
  Launch launch{program,
                entry,
                shape,
                memory,
                {bytes, bytes + entry.parameterBytes},
                std::vector<Touched>(program.code.size())};
  (shape.cooperative ? runTogether : runInTurn)(launch);
}

}  // namespace gridfuse::stand_in
