#pragma once

namespace gridfuse::frontend {

/// While one exists, `exit` in another thread waits, since it destroys the statics of ANTLR's
/// library. Making one after that throws.
class ExitDelay {
 public:
  ExitDelay();
  ~ExitDelay();
  ExitDelay(const ExitDelay&) = delete;
  ExitDelay& operator=(const ExitDelay&) = delete;
};

}  // namespace gridfuse::frontend
