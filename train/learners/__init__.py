"""The learners. Each is a way of collecting experience, and an objective that learns from it.

    Learner                     learner.py      the budget, the optimiser's step, a round's figures
    ├─ SwarmLearner             swarm.py        HGRN under an objective of objectives.py
    │  ├─ FreshLearner          fresh.py        fresh episodes and λ-returns (the `fast` preset)
    │  │  └─ DiscreteFusion     ../fusion/discrete.py
    │  └─ ReplayLearner         replay.py       a replay buffer and a target network (the `paper` preset)
    └─ ContinuousSac            continuous.py   a task: one agent with continuous actions
       └─ ContinuousFusion      ../fusion/continuous.py

A new loss is a function in `objectives.py`, listed in its `OBJECTIVES`. `../algorithms.py` gives it a name, and says
whether it takes vector actions. If it reads the network's scores in a new way, `Model.forward` says how. A new kind of
action is a class in `distributions.py`. A new way of collecting experience is a subclass of `Learner`, which
`factory.py` picks.
"""
