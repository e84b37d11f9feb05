"""From a user's torch module to a policy file that is known to compute the same."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ..onboard.errors import CoveyError
from ..onboard.node.vehicle import MAX_COORDINATE
from ..onboard.policy.choice import Choice
from ..onboard.policy.policy_file import PolicyFile
from ..onboard.policy.world_fit import MODULE_WORLD
from ..onboard.policy.world_spec import MAX_AGENTS, Group, WorldSpec
from ..sim_bridge.episodes import world_for
from ..worlds import NAMES, WorldSource, is_vmas, make_world, world_name
from ..worlds.contract import World
from .cutting.check import Check
from .cutting.cut import Cut, cut_network
from .cutting.interface import Interface
from .cutting.stages import onnx_models
from .noise import NoiseWorld
from .reports import ModuleExport, describe_file
from .rounding import round_if_harmless
from .verify import describe, pack_verified, unverified

NOMINAL_STEPS = 1000
"""A policy file names an episode's length. One without a world plays the episodes of whichever it is given."""
NOISE_AGENTS = 8
NOISE_STEPS = 50
CUT_SHARE = 0.1
STAGES_SHARE = 0.5
"""Of the time that an export takes, roughly. The check takes the rest."""


@dataclass(frozen=True)
class Deployment:
    """What the policy must record besides the network. `export_module` describes each."""

    choice: Choice
    temperature: float
    r_com: float | None
    world: WorldSource | None
    world_settings: dict[str, Any]
    message_bits: int


def build_module(
    interface: Interface, deployment: Deployment, out: Path, progress: Callable[[float], object]
) -> tuple[PolicyFile, ModuleExport]:
    """`progress` hears of the share that is done. `out` is only reported."""
    cut = cut_network(interface)
    world = _world_spec(cut, deployment)
    progress(CUT_SHARE)
    stages = [onnx_models(cut)] * len(world.groups)
    begun = CUT_SHARE + STAGES_SHARE
    progress(begun)

    check = Check(cut)
    policy = unverified(describe(world, stages, choice=deployment.choice), stages)
    checked = check.fly(policy, lambda share: progress(begun + share * (1 - begun)))
    file = pack_verified(
        world,
        stages,
        [check.trial(len(world.groups))],
        choice=deployment.choice,
        temperature=deployment.temperature,
        origin={"module": type(interface.module).__name__},
    ).file
    rounding = None
    if deployment.message_bits == 8:
        file, rounding = round_if_harmless(file, partial(_trial_world, interface, file, deployment), required=True)
    return file, ModuleExport(
        **describe_file(file, out),
        gap=checked.gap,
        rounding=rounding,
        layers=[stage.layers for stage in cut.stages[1:]],
        state_bytes=file.manifest.state_bytes(0),
        self_links=cut.interface.graph.self_links,
        reversed_links=cut.interface.graph.reverse,
        agent_ticks=checked.agent_ticks,
        largest_swarm=checked.largest_swarm,
    )


def _trial_world(interface: Interface, file: PolicyFile, deployment: Deployment) -> World:
    """The user's world, or else random observations like the example's."""
    if deployment.world is not None:
        return world_for(file.manifest, deployment.world)
    spec = file.manifest.world
    small = replace(spec, groups=(replace(spec.groups[0], agents=NOISE_AGENTS),), steps=NOISE_STEPS)
    return NoiseWorld(small, interface.example_rows.mean(0)[None].numpy(), interface.example_spread[None].numpy())


def _world_spec(cut: Cut, deployment: Deployment) -> WorldSpec:
    group = _group(cut, deployment.choice)
    if deployment.world is None:
        return WorldSpec(
            name=MODULE_WORLD,
            settings={},
            groups=(group,),
            steps=NOMINAL_STEPS,
            r_com=deployment.r_com or 0,
            metric="given" if deployment.r_com is None else "euclidean",
            top_speed=MAX_COORDINATE,
        )
    name = world_name(deployment.world)
    takes_range = deployment.r_com is not None and (name in NAMES or is_vmas(name))
    ranges = {"r_com": deployment.r_com} if takes_range else {}
    spec = make_world(deployment.world, ranges | deployment.world_settings).spec
    for theirs in spec.groups:
        if (theirs.inputs, theirs.actions, theirs.continuous) != (group.inputs, group.actions, group.continuous):
            raise CoveyError(
                f'With the choice "{deployment.choice}", the network has {_sizes(group)}, but the group {theirs.name} '
                f"of {spec.name} has {_sizes(theirs)}. Change the choice, or name the network's own world."
            )
    if deployment.r_com not in (None, spec.r_com):
        has = "names each agent's neighbours itself" if spec.metric == "given" else f"has the range {spec.r_com}"
        raise CoveyError(f"r_com is {deployment.r_com}, but the world {spec.name} {has}. Leave r_com out.")
    return spec


def _group(cut: Cut, choice: Choice) -> Group:
    agents, inputs = cut.interface.example_rows.shape
    if choice == "continuous" and cut.output_size % 2:
        raise CoveyError(
            f'With the choice "continuous" the output is means, then as many log standard deviations, but the network '
            f'gives {cut.output_size} numbers for each agent. If those are the action, use the choice "direct".'
        )
    if choice in ("greedy", "sample") and cut.output_size == 1:
        raise CoveyError(
            f'With the choice "{choice}" the output is a score for each action, but the network gives one number for '
            "each agent. Return the scores, and leave the argmax or the draw to the pilot."
        )
    actions = cut.output_size // 2 if choice == "continuous" else cut.output_size
    continuous = choice in ("continuous", "direct")
    return Group("agent", min(agents, MAX_AGENTS), (("observation", inputs),), actions, continuous)


def _sizes(group: Group) -> str:
    return f"{group.inputs} inputs and {group.actions} {'continuous' if group.continuous else 'discrete'} actions"
