"""What sealing adds to a frame. These stand apart so that counting bytes needs no cryptography."""

HINT_BYTES = 2
"""A sealed datagram begins with the start of its sender's public key, which tells the receiver whose key to try."""
HEADER_BYTES = HINT_BYTES + 4
"""After the hint comes the datagram's count in its session, or 0 in a handshake."""
TAG_BYTES = 16
SEAL_BYTES = HEADER_BYTES + TAG_BYTES
