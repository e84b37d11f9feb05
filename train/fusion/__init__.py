"""Multi-reward fusion (MRF), reconstructed from its appendix. docs/fusion.md has the method.

Each reward has a head: a critic, and an auxiliary policy that is called its teacher. The output policy learns from
the teachers, and is the only one that acts and is exported.
"""
