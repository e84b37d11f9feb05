"""The former name of the table of peers, until autopilot.py has moved."""

from .peers import PeerTable

Mesh = PeerTable
