"""Simulated serial radios: pseudo-terminals, each of which hears what is written to any other."""

import contextlib
import os
import select
import threading
import tty


@contextlib.contextmanager
def serial_radios(devices):
    """Make each of these paths a radio. Yields a bytearray that collects all that goes over the air."""
    on_air = bytearray()
    closing = threading.Event()
    with contextlib.ExitStack() as stack:
        antennas = []
        for device in devices:
            antenna, port = os.openpty()
            for descriptor in antenna, port:
                stack.callback(os.close, descriptor)
            tty.setraw(port)
            os.set_blocking(antenna, False)
            os.fchmod(port, 0o666)  # the lab's vehicles run as another user
            device.symlink_to(os.ttyname(port))
            stack.callback(device.unlink)
            antennas.append(antenna)

        def carry():
            while not closing.is_set():
                for sender in select.select(antennas, [], [], 0.05)[0]:
                    content = os.read(sender, 1 << 16)
                    on_air.extend(content)
                    for receiver in set(antennas) - {sender}:
                        with contextlib.suppress(BlockingIOError):  # nobody has that port open
                            os.write(receiver, content)

        thread = threading.Thread(target=carry)
        thread.start()
        stack.callback(thread.join)
        stack.callback(closing.set)
        yield on_air
