"""What everything else builds on: the environment protocol, controllers, rollouts, scoring and the registry."""
