#pragma once

#include <cstdint>
#include <string_view>

namespace gridfuse {

/// The type of one element. Packages store these values, so new ones go at the end.
enum class Type : std::uint8_t {
  Bool,
  I8,
  I16,
  I32,
  I64,
  U8,
  U16,
  U32,
  U64,
  F16,
  BF16,
  F32,
  F64,
  C64,
  C128
};
inline constexpr int kTypeCount = 15;
/// Those before the complex ones, which are all that passes and kernels see.
inline constexpr int kRealTypeCount = 13;

constexpr bool isFloat(Type type) { return type >= Type::F16 && type <= Type::F64; }
constexpr bool isComplex(Type type) { return type >= Type::C64; }
constexpr bool isInexact(Type type) { return type >= Type::F16; }
constexpr bool isHalf(Type type) { return type == Type::F16 || type == Type::BF16; }
constexpr bool isSigned(Type type) { return type >= Type::I8 && type <= Type::I64; }
constexpr bool isUnsigned(Type type) { return type >= Type::U8 && type <= Type::U64; }
constexpr bool isInteger(Type type) { return isSigned(type) || isUnsigned(type); }

/// The type of each part of a complex value. A real type is its own.
constexpr Type partOf(Type type) {
  return type == Type::C64 ? Type::F32 : type == Type::C128 ? Type::F64 : type;
}
/// The narrowest complex type that holds a float or a complex one.
constexpr Type complexOf(Type type) { return partOf(type) == Type::F64 ? Type::C128 : Type::C64; }

constexpr int bytesOf(Type type) {
  constexpr int kBytes[kTypeCount] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16};
  return kBytes[static_cast<int>(type)];
}

constexpr std::string_view nameOf(Type type) {
  constexpr std::string_view kNames[kTypeCount] = {"bool", "i8",  "i16", "i32", "i64",
                                                   "u8",   "u16", "u32", "u64", "f16",
                                                   "bf16", "f32", "f64", "c64", "c128"};
  return kNames[static_cast<int>(type)];
}

}  // namespace gridfuse
