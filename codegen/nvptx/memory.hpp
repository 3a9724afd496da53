#pragma once

#include "codegen/emit/target.hpp"

namespace gridfuse::codegen {

// A masked load or store is one predicated instruction. A branch round it would end the basic
// block, and then the GPU would wait for each load before it issued the next.

Values emitGpuLoad(Builder& builder, const Address& from, std::size_t count);
void emitGpuStore(Builder& builder, const Address& to, const Values& values, Store::Mode mode);

/// The scope of atomics and fences that every thread of the GPU observes.
llvm::SyncScope::ID deviceScope(Builder& builder);

}  // namespace gridfuse::codegen
