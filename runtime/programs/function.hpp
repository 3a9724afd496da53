#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/call/arguments.hpp"
#include "runtime/plans/executable.hpp"
#include "runtime/programs/compiler.hpp"

/// An entry point and the versions that have been compiled for it.
struct gridfuse_function {
 public:
  /// A version for a call, and its registers after the prologue.
  struct Selection {
    struct GiveBack {
      void operator()(std::atomic<bool>* isLent) const {
        isLent->store(false, std::memory_order_release);
      }
    };

    const gridfuse::Executable* executable = nullptr;
    gridfuse::Bits* registers = nullptr;
    const gridfuse::Step* failedGuard = nullptr;
    std::unique_ptr<std::atomic<bool>, GiveBack> loan;  ///< if the registers are the version's own
  };

  gridfuse_function(const gridfuse_program& program, gridfuse::FunctionName name,
                    gridfuse::Entry entry);

  /// Takes no lock. The executable is null if no version fits.
  Selection find(const gridfuse::Arguments& arguments, gridfuse_device device,
                 gridfuse::Workspace& workspace) const;
  /// Gets a version that fits from the package, the disk cache or the compiler.
  Selection add(const gridfuse::Arguments& arguments, gridfuse_device device,
                gridfuse::Workspace& workspace);

  /// A backward pass or a stage of this function.
  gridfuse_function& derive(const gridfuse::FunctionName& derived);
  [[nodiscard]] const gridfuse_entry& description() const { return description_; }

  const gridfuse_program& program;
  const gridfuse::FunctionName name;
  const gridfuse::Entry entry;

 private:
  struct Version {
    Version(gridfuse::Signature signature, gridfuse::Plan plan, gridfuse_device device)
        : signature(std::move(signature)), executable(std::move(plan), device) {}

    /// Runs the prologue, unless the last call had the same sizes, strides and numbers.
    Selection select(const gridfuse::Arguments& arguments, gridfuse::Workspace& workspace) const;
    /// The same, but throws the error of a guard that fails.
    Selection insist(const gridfuse::Arguments& arguments, gridfuse::Workspace& workspace) const;

    std::atomic<const Version*> next = nullptr;
    gridfuse::Signature signature;
    gridfuse::Executable executable;

    /// As the last call left them: a body sets no register that a later body takes from the
    /// prologue. One call at a time borrows them, and any other starts afresh.
    mutable std::atomic<bool> isLent = false;
    mutable std::vector<gridfuse::Bits> lastRegisters;
    mutable const gridfuse::Step* lastFailedGuard = nullptr;
  };

  void append(std::unique_ptr<Version> version);
  /// The last version for arguments of this form, whatever their strides and sizes.
  [[nodiscard]] const Version* findForm(const gridfuse::Arguments& arguments,
                                        gridfuse_device device) const;

  std::atomic<const Version*> first_ = nullptr;  ///< a list that only grows, at its end
  std::mutex compiling_;
  std::vector<std::unique_ptr<Version>> versions_;
  std::mutex deriving_;
  std::map<gridfuse::FunctionName, std::unique_ptr<gridfuse_function>> derived_;

  std::vector<std::vector<const char*>> sizeNames_;
  std::vector<gridfuse_parameter> parameters_;
  gridfuse_entry description_;
};
