"""How a node talks to its peers. `node_radio.py` draws the parts and puts them together."""
