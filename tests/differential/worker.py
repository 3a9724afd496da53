"""Runs functions in another process, so that a crash or a hang is a failure like any other."""

import multiprocessing
import signal

# Of processor time, which a busy machine does not use up. The second limit is for deadlocks.
LONGEST_RUN_SECONDS = 60
LONGEST_WAIT_SECONDS = 900


class Lost(Exception):
    """The process crashed or hung."""


def serve(pipe, other_end):
    other_end.close()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    while True:
        try:
            function, arguments = pipe.recv()
        except EOFError:
            return
        signal.setitimer(signal.ITIMER_PROF, LONGEST_RUN_SECONDS)
        signal.alarm(LONGEST_WAIT_SECONDS)
        pipe.send(function(*arguments))
        signal.alarm(0)


class Worker:
    def __init__(self):
        self.process = self.pipe = None

    def run(self, function, *arguments):
        if self.process is None:
            self.pipe, far_end = multiprocessing.Pipe()
            fork = multiprocessing.get_context("fork")
            self.process = fork.Process(target=serve, args=(far_end, self.pipe), daemon=True)
            self.process.start()
            far_end.close()
        self.pipe.send((function, arguments))
        try:
            return self.pipe.recv()
        except EOFError:
            status = self.stop()
        if -status in (signal.SIGPROF, signal.SIGALRM):
            raise Lost("hung")
        raise Lost(f"crashed with {signal.Signals(-status).name if status < 0 else status}")

    def stop(self):
        """Gives the exit status. The next run starts another process."""
        process, self.process = self.process, None
        self.pipe.close()
        process.join()
        return process.exitcode
