"""Exercise: everything that a job needs in order to go on as if it had never stopped."""

import torch.distributed as dist

from .training import Training


# BEGIN SNIPPET both
def snapshot(training: Training) -> dict:
    """Every rank calls this, but only what rank 0 returns is written to the file."""
    ### BEGIN SOLUTION: return the whole job's state
    samplers = [None] * dist.get_world_size()
    dist.all_gather_object(samplers, training.sampler.get_state())
    return {
        "model": training.model.state_dict(),
        "optimizer": training.optimizer.state_dict(),
        "schedule": training.schedule.state_dict(),
        "samplers": samplers,
        "steps_done": training.steps_done,
    }
    ### END SOLUTION


def restore(training: Training, state: dict) -> None:
    """Every rank calls this, with a new Training and what was in the file."""
    ### BEGIN SOLUTION: put it all back
    training.model.load_state_dict(state["model"])
    training.optimizer.load_state_dict(state["optimizer"])
    training.schedule.load_state_dict(state["schedule"])
    training.sampler.set_state(state["samplers"][dist.get_rank()])
    training.steps_done = state["steps_done"]
    ### END SOLUTION
    # END SNIPPET
