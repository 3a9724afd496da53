#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace gridfuse {

/// Owns what `open` gave, which is negative if it failed.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  [[nodiscard]] int get() const { return number_; }

 private:
  int number_;
};

}  // namespace gridfuse
