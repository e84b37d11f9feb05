"""What runs on a vehicle during a command. It is sent over SSH each time, and nothing of it stays.

The installer uses only the standard library of Python 3.8, so that it can tell an old board why it is refused. It
works in ~/covey, and keeps every path relative to that folder:

    parts/SHA256     an unpacked wheel, Covey's onboard code or a policy, shared between releases
    releases/NAME    a release's signed description, the node's swarm file and key, its policy and its scripts
    active           the names of the current and the previous release
    signers          the fleet's public signing key, from the first flash
    records/         the node's flight records
    node.sock        the node's control socket

Everything is made aside and then renamed, so whatever has its final name was written whole.
"""
