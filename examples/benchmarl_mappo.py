"""Trains MAPPO in BenchMARL, exports the policy, and flies it as one process for each agent.

    python examples/benchmarl_mappo.py gnn --frames 200000

The export is the one call of `export_benchmarl`. The rest trains, and compares the two libraries' scores.
"""

import argparse
import tempfile

from benchmarl.algorithms import MappoConfig
from benchmarl.environments import VmasTask
from benchmarl.experiment import Experiment, ExperimentConfig
from benchmarl.models import GnnConfig, GruConfig, MlpConfig, SequenceModelConfig
from benchmarl.utils import _add_rnn_transforms
from torchrl.envs.utils import ExplorationType, set_exploration_type

from covey.export import export_benchmarl
from covey.sim_bridge import fly
from covey.worlds.contract import episode_seed

MODELS = {
    "mlp": MlpConfig.get_from_yaml,
    "gru": GruConfig.get_from_yaml,
    "gnn": lambda: SequenceModelConfig([GnnConfig.get_from_yaml(), MlpConfig.get_from_yaml()], [64]),
}


def make_experiment(model, frames, folder):
    config = ExperimentConfig.get_from_yaml()
    config.max_n_frames = frames
    config.on_policy_collected_frames_per_batch = min(frames, 20_000)
    config.on_policy_n_envs_per_worker = max(1, config.on_policy_collected_frames_per_batch // 100)
    config.on_policy_minibatch_size = min(frames, 1000)
    config.on_policy_n_minibatch_iters = 6
    config.lr = 5e-4
    config.gamma = 0.9
    config.evaluation = False
    config.loggers = []
    config.create_json = False
    config.save_folder = folder
    task = VmasTask.NAVIGATION.get_from_yaml()
    return Experiment(task, MappoConfig.get_from_yaml(), model, 0, config, MlpConfig.get_from_yaml())


def score_in_benchmarl(experiment, episodes):
    """The mean agent's reward, in BenchMARL's own environment and with the seeds that Covey gives its episodes."""
    total = 0.0
    for episode in range(episodes):
        make_env = experiment.task.get_env_fun(1, experiment.continuous_actions, 0, "cpu")
        with set_exploration_type(ExplorationType.DETERMINISTIC):
            env = make_env()
            if experiment.model_config.is_rnn:
                env = _add_rnn_transforms(lambda env=env: env, experiment.group_map, experiment.model_config)()
            env.set_seed(episode_seed(0, episode))
            steps = env.rollout(experiment.max_steps, experiment.policy)
        total += steps["next", "agents", "reward"].sum(1).mean().item()
    return total / episodes


def main(model, frames, episodes, out):
    with tempfile.TemporaryDirectory() as folder:
        experiment = make_experiment(MODELS[model](), frames, folder)
        experiment.run()

    print(export_benchmarl(experiment, out))

    scores = score_in_benchmarl(experiment, episodes), fly(out, episodes=episodes)["reward"]
    print("Reward in BenchMARL: {:.5f}\nReward as processes: {:.5f}".format(*scores))
    return scores


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("--frames", type=int, default=200_000, help="to train on (default: 200,000)")
    parser.add_argument("--episodes", type=int, default=10, help="to score on (default: 10)")
    parser.add_argument("--out", default="mappo.covey", help="the policy file to write (default: mappo.covey)")
    main(**vars(parser.parse_args()))
