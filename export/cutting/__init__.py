"""Cuts a user's torch module over all agents into the stages that one agent runs between exchanges.

The modules, in the order in which an export uses them:

- `interface` reads the example, and calls the module on swarms of any size.
- `recording` lists the tensor operations of a call, and `repeatability` makes sure that every call is alike.
- `analysis` turns two recordings, of swarms of different sizes, into `nodes` that one agent can compute. It follows
  the agents and links through each tensor's `layout`. Its rules are in `row_rules`, `link_rules` and `matrix_rules`.
- `plan` puts the nodes into stages and chooses the smallest messages, and `stages` writes those as ONNX models.
- `check` flies separate pilots beside the module, in the swarms that `swarms` makes up.
"""
