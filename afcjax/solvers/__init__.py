"""The physics. A solver knows nothing of actions, rewards or learners."""
