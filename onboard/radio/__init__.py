"""How a node talks to its peers: the transport, the radio model, the table of peers and the exchange."""
