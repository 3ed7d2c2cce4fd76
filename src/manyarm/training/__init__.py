"""Learning a policy from a whole log: the losses of Jeunen et al. 2020, their solver and their tuning."""
