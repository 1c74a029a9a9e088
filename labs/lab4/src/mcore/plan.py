"""The sizes of the job, which the ranks and the notebook share."""

T = 2  # ranks that split each layer
P = 2  # stages
MICRO_BATCH = 1  # samples in each
MICRO_BATCHES = 4  # in each step
STEPS = 8
LEARNING_RATE = 3e-4
